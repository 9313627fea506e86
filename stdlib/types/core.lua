---@meta wfrun.private.core
-- The C side of the stdlib. Private: workflows use `wfrun` and `ctx`.

---@class wfrun.Core
---@field methods table<string, function> The primitives on ctx.
---@field log file*
---@field checkpoint fun(...: any): ...: any Raises while the running code is being stopped.
---@field is_stopping fun(): boolean
---@field located fun(constructor: function): function Marks the result with the caller's file and line.
---@field compile fun(text: string, name: string): function?, string?
---@field read_source fun(path: string): string?, string
---@field open fun(name: string, mode?: string): file*?, string?
---@field popen fun(command: string, mode?: string): file*?, string?
---@field settle fun(file: file*)
---@field execute fun(command: string): true?, string, integer
---@field remove fun(path: string): true?, string?
---@field tmpname fun(): string
---@field context fun(name: string): table?
---@field defer fun(): string, table<string, string>
---@field resume fun(cwd: string, env: table<string, string>)
---@field action fun(): table<string, string>, table<string, string> The running action's inputs and state.
---@field save_state fun(name: string, value: string?)
---@field warn fun(message: string)
---@field fault fun(message: string) Reports a fault at the caller's place in the workflow file.
---@field step_keys fun(): string[]
---@field nearest fun(name: string, candidates: string[]): string A "did you mean" hint, or "".
---@field lease fun(request: table, most?: integer): { serial: integer, ids: string[], env: table<string, string>, parts: table[] }
---@field expand fun(template: string): any
---@field release fun(serial: integer)
---@field timings fun(): table<string|false, number>
---@field parallel fun(): integer
---@field run_workers fun(count: integer, body: fun(number: integer))
---@field begin_item fun(name: string|integer, env?: table<string, string>): number The time. Labels this worker's lines.
---@field end_item fun(began: number, item?: string, failure?: string)
---@field cache_save fun(options: table): boolean
---@field upload fun(options: table): wfrun.Artifact?
---@field download fun(options: table): string[], string
local core = {}

return core

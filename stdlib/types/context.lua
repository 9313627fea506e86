---@meta
-- `ctx`, and what its primitives take and give. `make docs` writes docs/lua-reference.md from the annotations.

---What a function step or condition is given. The contexts are GitHub's, and read-only. Whole numbers arrive as
---integers and null as `nil`. Keys ignore case, except in `env`.
---
---A primitive takes its arguments as they are and never expands `${{ }}`. One that fails raises. Relative paths start
---at the step's working directory.
---@class wfrun.Context
---@field github table<string, any>
---@field env table<string, string>
---@field inputs table<string, any>
---@field matrix table<string, any>
---@field needs table<string, { result: string, outputs: table<string, string> }>
---@field steps table<string, { outcome: string, conclusion: string, outputs: table<string, string>, exit_code?: integer }>
---@field secrets table<string, string>
---@field vars table<string, string>
---@field job { status: string, container?: table, services?: table }
---@field runner table<string, string>
---@field strategy table<string, any>
local ctx = {}

---Runs a script, or an argument list without a shell.
---@param command string|wfrun.Scalar[]
---@param options? wfrun.ShellOptions
---@return wfrun.ShellResult
function ctx:sh(command, options) end

---Sets an output of the step. Values become strings as in expressions; a table becomes JSON.
---@param name string
---@param value any
function ctx:output(name, value) end

---Sets a variable for the rest of this step and for later ones.
---@param name string
---@param value any
function ctx:setenv(name, value) end

---Hides the text for the rest of the job.
---@param secret wfrun.Scalar
function ctx:mask(secret) end

---Adds to the summary that `wfrun show` prints.
---@param markdown string
function ctx:summary(markdown) end

---Records a figure for `wfrun history`. The last value that a job gives a name counts.
---@param name string
---@param value number
---@param options? wfrun.MetricOptions
function ctx:metric(name, value, options) end

---The value that this job recorded at the base's commit, or `nil` if the history has none.
---@param name string
---@return number?
function ctx:base_metric(name) end

---The commit that the source is compared with, or `nil` on a first night. Raises if it cannot be found.
---@return wfrun.Base?
function ctx:base() end

---The lines that are new or changed since the base, as `{ first, last }` for each path from the repository's root.
---It is `nil`, or raises, when `base` does.
---@return table<string, integer[][]>?
function ctx:changed_lines() end

---Evaluates an expression.
---@param expression string
---@return any
function ctx:eval(expression) end

---The matching paths, sorted and relative. `*`, `?`, `[...]`, `**`, and `!` to exclude; hidden files match.
---@param patterns wfrun.Lines
---@return string[]
function ctx:glob(patterns) end

---This shard's items, in their given order and balanced by time. A repeated item is an error. Without shards, all items.
---@param items (string|number)[]
---@return any[]
function ctx:shard(items) end

---Waits for a lease, which lasts until its `release` or the job's end. Asking for more than the job can get raises.
---@param request wfrun.DeviceRequest
---@return wfrun.Lease
function ctx:devices(request) end

---Starts a container, which lasts until its `close` or the job's end.
---@param options wfrun.ContainerOptions
---@return wfrun.Box
function ctx:container(options) end

---Runs `body` for each item in a pool of workers. Raises if any failed, or else returns the results in the items' order.
---@param items any[]
---@param options wfrun.PoolOptions
---@param body fun(worker: wfrun.Worker, item: any): any
---@return any[]
function ctx:each(items, options, body) end

---Runs `cleanup` at the job's end, last first, whatever happened, with this step's variables and directory, for at most
---5 minutes. One that raises fails the job.
---@param cleanup fun(ctx: wfrun.Context)
function ctx:defer(cleanup) end

---Returns the key that matched, or `nil`.
---@param options wfrun.CacheOptions
---@return string?
function ctx:cache_restore(options) end

---Returns whether it saved: an existing key is left alone.
---@param entry wfrun.CacheEntry
---@return boolean
function ctx:cache_save(entry) end

---Returns the commit and the ref.
---@param options? wfrun.CheckoutOptions
---@return string?
---@return string?
function ctx:checkout(options) end

---Returns `nil` if nothing matched.
---@param options wfrun.UploadOptions
---@return wfrun.Artifact?
function ctx:upload(options) end

---Returns the artifacts' names and the folder.
---@param options? wfrun.DownloadOptions
---@return string[]
---@return string
function ctx:download(options) end

---Downloads a file, which appears whole or not at all, and is then there offline too. A string is the URL.
---@param request wfrun.FetchOptions|string
---@return { path: string, size: integer, sha256: string }
function ctx:fetch(request) end

---Makes a request. Nothing is stored, so under `--offline` it raises. A string is the URL.
---@param request wfrun.HttpRequest|string
---@return wfrun.HttpResponse
function ctx:http(request) end

---What `sh` takes.
---@class wfrun.ShellOptions: wfrun.Keys
---@field env? wfrun.Variables
---@field cwd? string
---@field stdin? string The input, as text.
---@field capture? boolean|"stdout"|"stderr"|"both" Returns these instead of logging them; `true` is stdout. If `sh` raises, stderr is logged after all.
---@field check? boolean `false` lets the command fail.
---@field timeout_minutes? number

---What `sh` gives.
---@class wfrun.ShellResult
---@field code integer The exit status; 124 for a timeout, 127 for a missing program and 128+N for signal N.
---@field stdout string If it was captured.
---@field stderr string If it was captured.

---What `ctx:metric` takes.
---@class wfrun.MetricOptions: wfrun.Keys
---@field unit? string
---@field better? "higher"|"lower" With it, a night tells when the figure has become markedly worse.

---What `ctx:base` gives.
---@class wfrun.Base
---@field commit string
---@field kind "merge base"|"last green"

---What `ctx:upload` gives.
---@class wfrun.Artifact
---@field name string
---@field id integer
---@field files integer
---@field size integer
---@field sha256 string
---@field to? string
---@field published? boolean `false` if it was kept local.

---What `ctx:devices` takes.
---@class wfrun.DeviceRequest: wfrun.Keys
---@field kind string
---@field count? integer|"all" 1 by default.

---What `ctx:devices` gives.
---@class wfrun.Lease
---@field kind string
---@field ids string[]
---@field env table<string, string> Pass it to `ctx:sh`.
---@field device_env table<string, string>[] For each of `ids`, the variables that give a command only that device.
local lease = {}

---Gives the devices back.
function lease:release() end

---What `ctx:container` takes.
---@class wfrun.ContainerOptions: wfrun.Keys
---@field image string Its entrypoint is not run.
---@field mounts? (string|{ source: string, target?: string, read_only?: boolean })[] A string is `SOURCE[:TARGET[:ro]]`. The job's folder is always there.
---@field env? wfrun.Variables
---@field workdir? string By default the image's, or if it has none the step's.
---@field user? string|integer By default the image's.
---@field network? "host"|"none"|"private" By default the job's.
---@field shm_size? string|integer Bytes, or such as `"2g"`. The default is 64 MiB.
---@field devices? wfrun.Lease|{ kind: string, count?: integer|"all" }|string[] A lease, a request, or device files. By default the job's.

---What `ctx:container` gives.
---@class wfrun.Box
local box = {}

---As `ctx:sh`, with the step's variables.
---@param command string|wfrun.Scalar[]
---@param options? wfrun.ShellOptions
---@return wfrun.ShellResult
function box:sh(command, options) end

---Ends the container. `<close>` does the same.
function box:close() end

---What `ctx:each` takes.
---@class wfrun.PoolOptions: wfrun.Keys
---@field workers? integer By default as many as `--parallel`.
---@field devices? string A kind: each worker is bound to one of the job's devices.
---@field workers_per_device? integer With `devices`: this many workers share each device. 1 by default.
---@field max_failures? integer After this many, no more items are started.

---A pool's `ctx`.
---@class wfrun.Worker: wfrun.Context
---@field device? string The id of its device.

---What both `ctx:fetch` and `ctx:http` take.
---@class wfrun.Request: wfrun.Keys
---@field url string
---@field headers? wfrun.Variables
---@field retries? integer 3 by default, or 1 if a copy is stored.
---@field stall_seconds? number The longest silence: 60 by default, or 15 if a copy is stored.

---What `ctx:fetch` takes.
---@class wfrun.FetchOptions: wfrun.Request
---@field path? string A file, or a folder if it is one or ends in `/`. The default is the URL's last part.
---@field sha256? string Other content is an error. A stored file with this digest needs no request, and an interrupted transfer continues in a later run.
---@field executable? boolean

---What `ctx:http` takes.
---@class wfrun.HttpRequest: wfrun.Request
---@field method? string `POST` with a body, otherwise `GET`. Only `GET`, `HEAD`, `PUT` and `DELETE` are retried by default.
---@field body? string
---@field json? any A body, sent as JSON.
---@field check? boolean With `false`, a status from 400 on does not raise, nor does a write that is redirected to a web page.

---What `ctx:http` gives.
---@class wfrun.HttpResponse
---@field status integer
---@field headers table<string, string> By their names in lower case.
---@field body string At most 64 MiB.
---@field json? any The body, if it is declared as JSON and parses.
---@field url string After redirects.

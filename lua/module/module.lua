---@meta _
-- The types of require("wfrun") in a stock Lua. In a workflow file that name means the constructors, so say which:
-- `local wfrun = require("wfrun") --[[@as wfrun.Module]]`.

---@alias wfrun.Pairs string|table<string|integer, string|number|boolean> # `{ NAME = value }`. A list item is taken as the flag takes it, so `{ "TOKEN" }` reads the environment.

---What `check`, `plan` and `run` take. From `jobs` on, each means what the command's flag does.
---@class wfrun.Options: wfrun.Keys
---@field directory? string Acts as the current folder.
---@field environment? wfrun.Pairs Stands in for the process's whole environment.
---@field program? string The wfrun command, for `WFRUN_BIN` and the Slurm executor.
---@field text? string The workflow itself. The path then gives only its language, its name and the folder of its modules.
---@field jobs? wfrun.Lines
---@field matrix? wfrun.Pairs
---@field event? string
---@field payload_file? string
---@field ref? string
---@field inputs? wfrun.Pairs
---@field env? wfrun.Pairs
---@field vars? wfrun.Pairs
---@field secrets? wfrun.Pairs
---@field inherit_env? boolean
---@field input_files? wfrun.Lines
---@field env_files? wfrun.Lines
---@field var_files? wfrun.Lines
---@field secret_files? wfrun.Lines
---@field actions? wfrun.Pairs
---@field stubs? wfrun.Lines
---@field allow? wfrun.Lines
---@field isolation? "host"|"sandbox"
---@field parallel? integer
---@field strict? boolean
---@field devices? wfrun.Pairs
---@field monitor_seconds? number
---@field engine? "builtin"|"docker"|"podman"
---@field platforms? wfrun.Pairs
---@field mounts? wfrun.Lines
---@field offline? boolean
---@field ignore_filters? boolean
---@field warm? boolean
---@field tests? wfrun.Lines
---@field publish? boolean
---@field no_publish? boolean
---@field executor? "local"|"slurm"
---@field environments? wfrun.Lines As `--environment`.
---@field shares? wfrun.Lines As `--share`.
---@field host_ports? integer|integer[] As `--host-port`.

---An event, with the keys that `wfrun run --json` prints.
---@class wfrun.Event
---@field type string
---@field time integer Milliseconds since 1970.
---@field [string] any

---What `check` finds.
---@class wfrun.Fault: wfrun.Event
---@field file string
---@field line integer
---@field column integer
---@field severity "error"|"warning"
---@field message string

---A job of a plan.
---@class wfrun.PlannedJob
---@field id string
---@field needs string[]
---@field if? string
---@field uses? string
---@field cells? { name: string, matrix?: table, not_run?: string, held_for?: string }[] `nil` if they are known only during the run.
---@field jobs? wfrun.PlannedJob[] Those of the workflow that it calls.

---What `plan` gives, and `wfrun plan --json` prints.
---@class wfrun.Plan
---@field name string
---@field file string
---@field on? table
---@field event string
---@field jobs wfrun.PlannedJob[]

---What `run:result` gives.
---@class wfrun.RunResult
---@field passed boolean Whether the command would have exited 0.
---@field run integer The stored run's number.
---@field result "success"|"incomplete"|"failure"|"cancelled"|"skipped"
---@field reason? string
---@field missing? { kind: string, id?: string, message: string }[] What an incomplete run lacks.
---@field command? string The command that completes it.
---@field duration_ms number
---@field outputs? table<string, any>
---@field jobs wfrun.Event[] The `job.end` events.
---@field artifacts wfrun.Event[] The `artifact` events.
---@field warnings string[]

---What `run` gives.
---@class wfrun.Run
local run = {}

---An iterator that waits for each event, and ends after `run.end`. A later loop goes on where one was left.
---@return fun(): wfrun.Event?
function run:events() end

---Waits for the end, and drops the events that were not read.
---@return wfrun.RunResult
function run:result() end

---Unpacks an artifact of a run that has ended: from its `run.end` event on.
---@param name string
---@param folder string
function run:extract(name, folder) end

---Cancels as GitHub does: cleanup still runs. It does not wait.
function run:cancel() end

---Kills what is still running, waits a few seconds for the cleanup and frees the run. `<close>` and the collector do the same.
function run:close() end

---What `require("wfrun")` gives.
---@class wfrun.Module
---@field version string Such as `"0.2.0"`.
local wfrun = {}

---Loads a workflow, and runs no step. Returns whether it is valid, and its faults, warnings included.
---@param path string
---@param options? wfrun.Options
---@return boolean
---@return wfrun.Fault[]
function wfrun.check(path, options) end

---Gives the jobs, their needs and the matrix cells that are known before a run.
---@param path string
---@param options? wfrun.Options
---@return wfrun.Plan
function wfrun.plan(path, options) end

---Takes the snapshot and starts the jobs.
---@param path string
---@param options? wfrun.Options
---@return wfrun.Run
---@nodiscard
function wfrun.run(path, options) end

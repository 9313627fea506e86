---@meta _
-- The types of require("wfrun") in a stock Lua. In a workflow file that name means the constructors, so say which:
-- `local wfrun = require("wfrun") --[[@as wfrun.Module]]`.

---@alias wfrun.Words string|string[]
---@alias wfrun.Pairs string|table<string|integer, string|number|boolean> `NAME = value`, or an item as the flag takes it.

---@class (exact) wfrun.Options
---@field directory? string Acts as the current folder.
---@field environment? wfrun.Pairs Stands in for the process's whole environment.
---@field program? string The wfrun command, for `WFRUN_BIN` and the Slurm executor.
---@field text? string The workflow, instead of what is at its path.
---@field jobs? wfrun.Words
---@field matrix? wfrun.Pairs
---@field event? string
---@field payload_file? string
---@field ref? string
---@field inputs? wfrun.Pairs
---@field env? wfrun.Pairs
---@field vars? wfrun.Pairs
---@field secrets? wfrun.Pairs
---@field inherit_env? boolean
---@field input_files? wfrun.Words
---@field env_files? wfrun.Words
---@field var_files? wfrun.Words
---@field secret_files? wfrun.Words
---@field actions? wfrun.Pairs
---@field stubs? wfrun.Words
---@field allow? wfrun.Words
---@field isolation? "host"|"sandbox"
---@field parallel? integer
---@field strict? boolean
---@field devices? wfrun.Pairs
---@field monitor_seconds? number
---@field engine? "builtin"|"docker"|"podman"
---@field platforms? wfrun.Pairs
---@field mounts? wfrun.Words
---@field offline? boolean
---@field publish? boolean
---@field no_publish? boolean
---@field executor? "local"|"slurm"

---@class wfrun.Event
---@field type string
---@field time integer Milliseconds since 1970.
---@field [string] any

---@class wfrun.Fault: wfrun.Event
---@field file string
---@field line integer
---@field column integer
---@field severity "error"|"warning"
---@field message string

---@class wfrun.PlannedJob
---@field id string
---@field needs string[]
---@field if? string
---@field uses? string
---@field cells? { name: string, matrix?: table, not_run?: string }[] `nil` if they are known only during the run.
---@field jobs? wfrun.PlannedJob[] Those of the workflow that it calls.

---@class wfrun.Plan
---@field name string
---@field file string
---@field on? table
---@field event string
---@field jobs wfrun.PlannedJob[]

---@class wfrun.RunResult
---@field passed boolean Whether the command would have exited 0.
---@field run integer The stored run's number.
---@field result "success"|"failure"|"cancelled"|"skipped"
---@field reason? string
---@field duration_ms number
---@field outputs? table<string, any>
---@field jobs wfrun.Event[] The `job.end` events.
---@field artifacts wfrun.Event[] The `artifact` events.
---@field warnings string[]

---@class wfrun.Run
local Run = {}

---An iterator that waits for each event, and ends after `run.end`. A later loop goes on where one was left.
---@return fun(): wfrun.Event?
function Run:events() end

---Waits for the end, and drops the events that were not read.
---@return wfrun.RunResult
function Run:result() end

---Unpacks an artifact of a run that has ended.
---@param name string
---@param folder string
function Run:extract(name, folder) end

---Cancels as GitHub does: cleanup still runs. It does not wait.
function Run:cancel() end

---Kills what is still running, waits for the cleanup and frees the run. `<close>` and the collector do the same.
function Run:close() end

---@class wfrun.Module
---@field version string
local M = {}

---Loads a workflow, and runs no step.
---@param path string
---@param options? wfrun.Options
---@return boolean ok Whether none of the faults is an error.
---@return wfrun.Fault[] faults
function M.check(path, options) end

---@param path string
---@param options? wfrun.Options
---@return wfrun.Plan
function M.plan(path, options) end

---Starts a run.
---@param path string
---@param options? wfrun.Options
---@return wfrun.Run
---@nodiscard
function M.run(path, options) end

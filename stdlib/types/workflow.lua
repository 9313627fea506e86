---@meta
-- The keys that the constructors take. `make docs` writes docs/lua-reference.md from the annotations.

---@class wfrun.Step
---@class wfrun.Job
---@class wfrun.Workflow

-- lua-language-server accepts any further key in a table unless it has a type, so it gets one that nothing fits.
---@class wfrun.Keys
---@field [string] "no such key"

---@alias wfrun.Scalar string|number|boolean
---@alias wfrun.Flag boolean|string # A string is an expression.
---@alias wfrun.Lines string|string[]
---@alias wfrun.Variables table<string, wfrun.Scalar>
---@alias wfrun.Steps (wfrun.Step|string|false|wfrun.Steps)[] # A string is a script. `false` is left out.
---@alias wfrun.Jobs (wfrun.Job|false|wfrun.Jobs)[]
---@alias wfrun.Needs string|wfrun.Job|false|wfrun.Needs[]
---@alias wfrun.Question fun(ctx: wfrun.Context): any
---@alias wfrun.Condition string|boolean|wfrun.Question|wfrun.Gate

---@class wfrun.Gate
---@field private gate string

---What `wf.workflow` takes.
---@class wfrun.WorkflowSpec: wfrun.Keys
---@field jobs wfrun.Jobs A job that a `needs` holds by value need not be listed.
---@field name? string
---@field run_name? string
---@field description? string
---@field on? string|table Without it the workflow takes any event and can be called, with any secrets. A list may mix names and `{ name, settings }` pairs.
---@field inputs? table<string, wfrun.InputSpec> They are typed and defaulted on every event.
---@field outputs? table<string, string|{ value: string, description?: string }> For a caller or a host: `name = "${{ jobs.ID.outputs.NAME }}"`.
---@field env? wfrun.Variables|string
---@field defaults? wfrun.Defaults
---@field concurrency? string|wfrun.Concurrency
---@field cache_mode? "read"|"write"|"write-only"|"none" Whether its jobs may restore caches, do that and save them, only save, or do neither. The default is `"write"`.
---@field whole_minute_timeouts? boolean Cuts timeouts to whole minutes, as in YAML. `convert` sets it where a timeout is an expression.
---@field permissions? string|table Not honoured.

---One of a workflow's `inputs`.
---@class wfrun.InputSpec: wfrun.Keys
---@field type? "string"|"boolean"|"number"|"choice"
---@field default? wfrun.Scalar
---@field required? boolean
---@field options? wfrun.Scalar[] Those of a `choice`.
---@field description? string

---What `wf.job` takes. A job has either `steps` or `uses`.
---@class wfrun.JobSpec: wfrun.Keys
---@field steps? wfrun.Steps
---@field uses? string Calls a `.lua` or `.yml` workflow. A path starts at the repository's root: `./ci/test.lua`.
---@field with? wfrun.Variables The called workflow's inputs.
---@field secrets? "inherit"|wfrun.Variables The called workflow's secrets.
---@field name? string
---@field needs? wfrun.Needs Ids, or the jobs themselves.
---@field when? wfrun.Condition GitHub's `if`.
---@field matrix? table|string Axes are ordered by name. For another order, list pairs: `{ { "os", { ... } }, { "cc", { ... } }, include = { ... } }`.
---@field shards? integer|string Runs each cell this many times, with `matrix.shard` (from 1), `matrix.num_shards`, `SHARD_NUMBER` and `NUM_TEST_SHARDS`.
---@field timings? string A JSON file of seconds by item, from the repository's root, that pins the split.
---@field devices? wfrun.JobDevices|string The devices that the job holds.
---@field fail_fast? wfrun.Flag
---@field max_parallel? integer|string
---@field concurrency? string|wfrun.Concurrency
---@field cache_mode? "read"|"write"|"write-only"|"none" Beats the workflow's. A called workflow gets no more than this.
---@field reuse? boolean With `false`, a [warm run](warm.md) runs the job even if nothing has changed.
---@field isolation? "host"|"sandbox" The default is `"host"`.
---@field container? string|wfrun.JobContainer
---@field services? table<string, string|wfrun.Service>|string
---@field runs_on? string|table Optional, unlike in YAML.
---@field timeout_minutes? number|string May be a fraction. The default is 360.
---@field cancel_timeout_minutes? number|string For the cleanup after a cancel. The default is 5.
---@field continue_on_error? wfrun.Flag
---@field env? wfrun.Variables|string
---@field defaults? wfrun.Defaults
---@field outputs? wfrun.Variables
---@field permissions? string|table Not honoured.
---@field environment? string|table Its name, or `{ name, url }`. The job is held back until `--environment` asks for it.
---@field snapshot? string|table Not honoured.

---A job's `devices`.
---@class wfrun.JobDevices: wfrun.Keys
---@field kind string Such as `cuda`, `rocm`, `xpu`, `tpu`, or one that you declare.
---@field count? integer|string 1 by default, or `"all"`.
---@field missing? string With too few devices: `"fail"`, the default, or `"skip"`.

---A job's `container`.
---@class wfrun.JobContainer: wfrun.Keys
---@field image string
---@field options? string As for `docker create`.
---@field env? wfrun.Variables|string
---@field ports? wfrun.Scalar[]|string
---@field volumes? wfrun.Lines
---@field credentials? { username: string, password: string }|string

---One of a job's `services`.
---@class wfrun.Service: wfrun.JobContainer
---@field entrypoint? string
---@field command? string

---A `concurrency` group.
---@class wfrun.Concurrency: wfrun.Keys
---@field group string
---@field cancel_in_progress? wfrun.Flag
---@field queue? string `"single"` or `"max"`.

---The `defaults` of a workflow or job.
---@class wfrun.Defaults: wfrun.Keys
---@field run? { shell?: string, working_directory?: string }

---What every step takes.
---@class wfrun.StepKeys: wfrun.Keys
---@field id? string
---@field when? wfrun.Condition GitHub's `if`.
---@field env? wfrun.Variables|string
---@field timeout_minutes? number|string May be a fraction.
---@field continue_on_error? wfrun.Flag
---@field retry? wfrun.Retry
---@field background? boolean

---A step's `retry`. Each attempt has the whole timeout and starts with no outputs. A cancelled step is not retried.
---@class wfrun.Retry: wfrun.Keys
---@field attempts integer
---@field delay_seconds? number

---What `wf.step` takes.
---@class wfrun.StepSpec: wfrun.StepKeys
---@field name? string
---@field run? string|wfrun.Scalar[]|fun(ctx: wfrun.Context) # A script (bash with `-eo pipefail`, unless `shell` says otherwise), an argument list (no shell), or a function. A function fails by raising; what it returns is ignored.
---@field shell? string
---@field working_directory? string
---@field ok_exit_codes? integer[] Further statuses that count as success; 0 always does. The status is then `steps.ID.exit_code`.
---@field junit? wfrun.Lines Globs of the test reports that the step must write.
---@field uses? string An action, instead of `run`.
---@field with? wfrun.Variables|string The action's inputs.
---@field wait? wfrun.Lines Waits for the background steps with these ids.
---@field wait_all? boolean Waits for all of them.
---@field cancel? string Cancels the one with this id.
---@field parallel? wfrun.Steps Runs these at once.

---What `ctx:checkout` takes.
---@class wfrun.CheckoutOptions: wfrun.Keys
---@field repository? string `OWNER/REPO`; an `https`, `http`, `ssh`, `git` or `file` URL; `USER@HOST:PATH`; or an absolute path. The default is your own.
---@field ref? string A branch, tag, commit or full ref. The default is the commit under test, or another repository's default branch.
---@field path? string
---@field submodules? boolean|string Or `"recursive"`. Those that your own repository has not checked out are fetched.
---@field fetch_depth? integer|string 0 for all history, branches and tags. The default is 1, or 0 with `merge`.
---@field fetch_tags? wfrun.Flag Brings every tag, each with the same depth.
---@field clean? wfrun.Flag
---@field sparse_checkout? wfrun.Lines
---@field sparse_checkout_cone_mode? wfrun.Flag
---@field lfs? wfrun.Flag Writes the content of files in Git LFS, verified by digest. Only those that are checked out are fetched.
---@field merge? string|boolean A branch to merge as `git pull` would, or `true` for a pull request's merge commit.
---@field merge_repository? string Where that branch is. The default is the repository that is checked out.
---@field token? string For the server of `repository`.
---@field ssh_key? string
---@field ssh_known_hosts? string
---@field ssh_strict? wfrun.Flag
---@field ssh_user? string
---@field github_server_url? string Where `OWNER/REPO` is, for this checkout.
---@field allow_unsafe_pr_checkout? wfrun.Flag Allows a fork's pull request on `pull_request_target` and `workflow_run`.

---What `wf.checkout` takes.
---@class wfrun.CheckoutSpec: wfrun.CheckoutOptions, wfrun.StepKeys
---@field name? string
---@field persist_credentials? wfrun.Flag Without effect: a checkout holds no credentials.
---@field filter? string Without effect.
---@field show_progress? wfrun.Flag Without effect.
---@field set_safe_directory? wfrun.Flag Without effect.

---What `ctx:cache_save` takes.
---@class wfrun.CacheEntry: wfrun.Keys
---@field path wfrun.Lines Globs. Unlike in `actions/cache`, a `!` pattern also reaches inside a folder that matches.
---@field key string

---What `ctx:cache_restore` takes.
---@class wfrun.CacheOptions: wfrun.CacheEntry
---@field restore_keys? wfrun.Lines Prefixes to try in turn.
---@field lookup_only? wfrun.Flag

---What `wf.cache` takes.
---@class wfrun.CacheSpec: wfrun.CacheOptions, wfrun.StepKeys
---@field name? string
---@field fail_on_cache_miss? wfrun.Flag

---What `ctx:upload` takes.
---@class wfrun.UploadOptions: wfrun.Keys
---@field name? string The artifact's.
---@field path wfrun.Lines Globs.
---@field if_no_files_found? string `"warn"`, the default, `"error"` or `"ignore"`.
---@field overwrite? wfrun.Flag
---@field include_hidden_files? wfrun.Flag True by default.
---@field retention_days? integer|string How long it is kept, in place of `keep-days`. At most 90.
---@field to? string A folder, an `http(s)://` URL or `s3://BUCKET/PREFIX`, where the artifact is also published.
---@field token? string A bearer token for an HTTP server.
---@field archive? wfrun.Flag With `false` the path must match one file, which names the artifact and is published as it is.

---What `wf.upload` takes.
---@class wfrun.UploadSpec: wfrun.UploadOptions, wfrun.StepKeys
---@field step_name? string Labels the step, since `name` is the artifact's.
---@field compression_level? integer|string Without effect.

---What `ctx:download` takes.
---@class wfrun.DownloadOptions: wfrun.Keys
---@field name? string The artifact's.
---@field pattern? string Instead of `name`.
---@field path? string
---@field merge_multiple? wfrun.Flag
---@field from? string Where the artifact was published.
---@field token? string A bearer token for an HTTP server.

---What `wf.download` takes.
---@class wfrun.DownloadSpec: wfrun.DownloadOptions, wfrun.StepKeys
---@field step_name? string Labels the step, since `name` is the artifact's.
---@field artifact_ids? string Separated by commas, instead of `name`.

---What every recipe takes.
---@class wfrun.RecipeKeys: wfrun.StepKeys
---@field name? string
---@field working_directory? string

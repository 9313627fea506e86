---@meta
-- The types of a workflow file. Wherever a string may stand, it may hold `${{ }}`; docs/lua.md has the rules.

---@class wfrun.Step
---@class wfrun.Job
---@class wfrun.Workflow

---@alias wfrun.Scalar string|number|boolean
---@alias wfrun.Lines string|string[]
---@alias wfrun.Question fun(ctx: wfrun.Context): any
---@alias wfrun.Condition string|boolean|wfrun.Question|{ gate: string, ask: wfrun.Question }
---@alias wfrun.Concurrency string|{ group: string, cancel_in_progress?: boolean|string, queue?: "single"|"max" }
---@alias wfrun.Defaults { run: { shell?: string, working_directory?: string } }

---@class wfrun.StepKeys
---@field id? string
---@field when? wfrun.Condition
---@field env? table<string, wfrun.Scalar>
---@field timeout_minutes? number|string
---@field continue_on_error? boolean|string
---@field retry? { attempts: integer, delay_seconds?: number }
---@field background? boolean

---@class wfrun.StepSpec: wfrun.StepKeys
---@field name? string
---@field run? string|wfrun.Scalar[]|fun(ctx: wfrun.Context) A script, an argument list or a function.
---@field shell? string
---@field working_directory? string
---@field ok_exit_codes? integer[]
---@field junit? wfrun.Lines The reports that the step must write.
---@field uses? string
---@field with? table<string, wfrun.Scalar>
---@field wait? wfrun.Lines
---@field wait_all? boolean
---@field cancel? string
---@field parallel? wfrun.Step[]

---@class wfrun.RecipeKeys: wfrun.StepKeys
---@field name? string
---@field working_directory? string

---@class wfrun.CheckoutOptions
---@field repository? string
---@field ref? string
---@field path? string
---@field submodules? boolean|"recursive"
---@field fetch_depth? integer|string 0 for all history, branches and tags. The default is 1.
---@field fetch_tags? boolean
---@field clean? boolean
---@field sparse_checkout? wfrun.Lines
---@field sparse_checkout_cone_mode? boolean
---@field lfs? boolean
---@field merge? string|boolean A branch to merge, or `true` for a pull request's merge commit.
---@field merge_repository? string Where that branch is.
---@field token? string
---@field ssh_key? string
---@field ssh_known_hosts? string
---@field ssh_strict? boolean
---@field ssh_user? string
---@field github_server_url? string

---@class wfrun.CheckoutSpec: wfrun.CheckoutOptions, wfrun.StepKeys
---@field name? string

---@class wfrun.CacheOptions
---@field path wfrun.Lines
---@field key string
---@field restore_keys? wfrun.Lines
---@field lookup_only? boolean

---@class wfrun.CacheSpec: wfrun.CacheOptions, wfrun.StepKeys
---@field name? string
---@field fail_on_cache_miss? boolean

---@class wfrun.UploadOptions
---@field name? string The artifact's.
---@field path wfrun.Lines
---@field if_no_files_found? "warn"|"error"|"ignore"
---@field overwrite? boolean
---@field include_hidden_files? boolean

---@class wfrun.UploadSpec: wfrun.UploadOptions, wfrun.StepKeys
---@field step_name? string

---@class wfrun.DownloadOptions
---@field name? string The artifact's.
---@field pattern? string
---@field path? string
---@field merge_multiple? boolean

---@class wfrun.DownloadSpec: wfrun.DownloadOptions, wfrun.StepKeys
---@field step_name? string

---@class wfrun.JobSpec
---@field name? string
---@field needs? string|wfrun.Job|(string|wfrun.Job)[]
---@field when? wfrun.Condition
---@field matrix? table|string
---@field shards? integer|string
---@field devices? { kind: string, count?: integer|string, missing?: "fail"|"skip" }
---@field timings? string A JSON file of seconds by item, instead of the learned ones.
---@field fail_fast? boolean|string
---@field max_parallel? integer|string
---@field concurrency? wfrun.Concurrency
---@field isolation? "host"|"sandbox"
---@field container? string|table
---@field services? table<string, string|table>
---@field runs_on? string|table
---@field timeout_minutes? number|string
---@field cancel_timeout_minutes? number|string
---@field continue_on_error? boolean|string
---@field env? table<string, wfrun.Scalar>
---@field defaults? wfrun.Defaults
---@field outputs? table<string, wfrun.Scalar>
---@field steps? wfrun.Step[]
---@field uses? string A workflow to call, instead of steps.
---@field with? table<string, wfrun.Scalar>
---@field secrets? "inherit"|table<string, string>

---@class wfrun.InputSpec
---@field type? "string"|"boolean"|"number"|"choice"
---@field default? wfrun.Scalar
---@field required? boolean
---@field options? string[]
---@field description? string

---@class wfrun.WorkflowSpec
---@field name? string
---@field run_name? string
---@field on? string|table
---@field inputs? table<string, wfrun.InputSpec>
---@field outputs? table<string, string|{ value: string, description?: string }>
---@field env? table<string, wfrun.Scalar>
---@field defaults? wfrun.Defaults
---@field concurrency? wfrun.Concurrency
---@field whole_minute_timeouts? boolean
---@field jobs wfrun.Job[]

---@class wfrun.ShellOptions
---@field env? table<string, wfrun.Scalar>
---@field cwd? string
---@field stdin? string
---@field capture? boolean Return stdout instead of logging it.
---@field check? boolean `false` lets the command fail.
---@field timeout_minutes? number

---@class wfrun.Artifact
---@field name string
---@field id integer
---@field files integer
---@field size integer
---@field sha256 string

---@class wfrun.ContainerOptions
---@field image string
---@field mounts? (string|{ source: string, target?: string, read_only?: boolean })[] "SOURCE[:TARGET[:ro]]"
---@field env? table<string, wfrun.Scalar>
---@field workdir? string
---@field user? string|integer
---@field network? "host"|"none"|"private"
---@field shm_size? string|integer Bytes, or such as "2g".
---@field devices? wfrun.Lease|{ kind: string, count?: integer|"all" }|string[] A lease, a request, or device files.

---@class wfrun.Box
---@field sh fun(self: wfrun.Box, command: string|wfrun.Scalar[], options?: wfrun.ShellOptions): { code: integer, stdout: string }
---@field close fun(self: wfrun.Box)

---@class wfrun.Lease
---@field kind string
---@field ids string[]
---@field env table<string, string> Pass it to `ctx:sh`.
---@field release fun(self: wfrun.Lease)

---@class wfrun.PoolOptions
---@field workers? integer
---@field devices? string A kind: each worker is bound to one device.
---@field max_failures? integer

---@class wfrun.Worker: wfrun.Context
---@field device? string

---What a function step or condition is given. A primitive that fails raises.
---@class wfrun.Context
---@field github table<string, any>
---@field env table<string, string>
---@field inputs table<string, any>
---@field matrix table<string, any>
---@field needs table<string, { result: string, outputs: table<string, string> }>
---@field steps table<string, { outcome: string, conclusion: string, outputs: table<string, string>, exit_code?: integer }>
---@field secrets table<string, string>
---@field vars table<string, string>
---@field job { status: string }
---@field runner table<string, string>
---@field strategy table<string, any>
---@field sh fun(self: wfrun.Context, command: string|wfrun.Scalar[], options?: wfrun.ShellOptions): { code: integer, stdout: string }
---@field container fun(self: wfrun.Context, options: wfrun.ContainerOptions): wfrun.Box
---@field output fun(self: wfrun.Context, name: string, value: any)
---@field setenv fun(self: wfrun.Context, name: string, value: any)
---@field mask fun(self: wfrun.Context, secret: wfrun.Scalar)
---@field summary fun(self: wfrun.Context, markdown: string)
---@field eval fun(self: wfrun.Context, expression: string): any
---@field glob fun(self: wfrun.Context, pattern: wfrun.Lines): string[]
---@field defer fun(self: wfrun.Context, cleanup: fun(ctx: wfrun.Context))
---@field shard fun(self: wfrun.Context, items: (string|number)[]): any[]
---@field devices fun(self: wfrun.Context, request: { kind: string, count?: integer|"all" }): wfrun.Lease
---@field each fun(self: wfrun.Context, items: any[], options: wfrun.PoolOptions, body: fun(worker: wfrun.Worker, item: any): any): any[]
---@field cache_restore fun(self: wfrun.Context, options: wfrun.CacheOptions): string?
---@field cache_save fun(self: wfrun.Context, options: { path: wfrun.Lines, key: string }): boolean
---@field checkout fun(self: wfrun.Context, options?: wfrun.CheckoutOptions): string?, string?
---@field upload fun(self: wfrun.Context, options: wfrun.UploadOptions): wfrun.Artifact?
---@field download fun(self: wfrun.Context, options?: wfrun.DownloadOptions): string[], string

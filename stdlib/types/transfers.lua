---@meta
-- Uploads to other places, ctx:fetch and ctx:http. These add to the classes of workflow.lua and core.lua.

---@class wfrun.UploadOptions
---@field to? string A folder, an `http(s)://` URL or `s3://BUCKET/PREFIX`, where the artifact is also published.
---@field token? string A bearer token for an HTTP server.
---@field archive? boolean With `false` the path must match one file, which names the artifact and is published as it is.

---@class wfrun.DownloadOptions
---@field from? string Where the artifact was published.
---@field token? string A bearer token for an HTTP server.

---@class wfrun.Artifact
---@field to? string
---@field published? boolean `false` if it was kept local.

---@class wfrun.Request
---@field url string
---@field headers? table<string, wfrun.Scalar>
---@field retries? integer
---@field stall_seconds? number The longest silence.

---@class wfrun.FetchOptions: wfrun.Request
---@field path? string A file or a folder. The default is the URL's last part.
---@field sha256? string
---@field executable? boolean

---@class wfrun.HttpRequest: wfrun.Request
---@field method? string `POST` with a body, otherwise `GET`.
---@field body? string
---@field json? any A body, sent as JSON.
---@field check? boolean With `false`, a status from 400 on does not raise.

---@class wfrun.HttpResponse
---@field status integer
---@field headers table<string, string> By their names in lower case.
---@field body string
---@field json? any The body, if it is declared as JSON and parses.
---@field url string After redirects.

---@class wfrun.Context
---@field fetch fun(self: wfrun.Context, options: wfrun.FetchOptions|string): { path: string, size: integer, sha256: string }
---@field http fun(self: wfrun.Context, request: wfrun.HttpRequest|string): wfrun.HttpResponse

---@class wfrun.Core
---@field is_offline fun(): boolean

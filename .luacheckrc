std = "lua54"
max_line_length = 120
exclude_files = { "build" }
files["stdlib/types"] = { max_line_length = false, ignore = { "212", "241" } }
files["lua/module/module.lua"] = { max_line_length = false, ignore = { "212", "241" } }

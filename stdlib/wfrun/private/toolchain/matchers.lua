-- The problem matchers that the setup actions add. Their owners are the real actions', so that a workflow can remove
-- or replace them.

---By the toolchain's key. Each is written as in a matcher's file; `since` is the action's first release that adds it.
---@type table<string, { owner: string, pattern: table[], since?: string }[]>
local M = {}

M.go = {
  {
    owner = "go",
    pattern = {
      { regexp = [[^\s*(.+\.go):(?:([0-9]+):([0-9]+):)? (.*)]], file = 1, line = 2, column = 3, message = 4 },
    },
  },
}

M.node = {
  {
    owner = "eslint-compact",
    pattern = {
      {
        regexp = [[^(.+): line ([0-9]+), col ([0-9]+), ([Ee]rror|[Ww]arning) - (.+) \((.+)\)$]],
        file = 1,
        line = 2,
        column = 3,
        severity = 4,
        message = 5,
        code = 6,
      },
    },
  },
  {
    owner = "eslint-stylish",
    pattern = {
      { regexp = [[^\s*(\S.*)]], file = 1 },
      {
        regexp = [[^\s+([0-9]+):([0-9]+)\s+(error|warning|info)\s+(.*)\s{2}(.*)]],
        line = 1,
        column = 2,
        severity = 3,
        message = 4,
        code = 5,
        loop = true,
      },
    },
  },
  {
    owner = "tsc",
    pattern = {
      {
        regexp = [[^(\S.*)[(:]([0-9]+)[,:]([0-9]+)(?:\):|\s+-)\s+(error|warning)\s+TS([0-9]+)\s*:\s*(.*)]],
        file = 1,
        line = 2,
        column = 3,
        severity = 4,
        code = 5,
        message = 6,
      },
    },
  },
}

M.python = {
  {
    owner = "python",
    pattern = {
      { regexp = [[^\s*File "(.*)", line ([0-9]+), in ]], file = 1, line = 2 },
      { regexp = [[^\s*raise .*\('(.*)'\)$]], message = 1 },
    },
  },
}

M.java = {
  { owner = "java", pattern = { { regexp = [[^Exception in thread ".*" (.*): (.*)]], code = 1, message = 2 } } },
  {
    owner = "javac",
    since = "5.4",
    pattern = {
      { regexp = [[^([^:]+):([0-9]+): (error|warning): (.+)]], file = 1, line = 2, severity = 3, message = 4 },
    },
  },
  {
    owner = "maven-javac",
    since = "5.6",
    pattern = {
      {
        regexp = [=[^\[(ERROR|WARNING)]\s+(.+?\.java):\[([0-9]+),([0-9]+)]\s+(.+)]=],
        severity = 1,
        file = 2,
        line = 3,
        column = 4,
        message = 5,
      },
    },
  },
}

return M

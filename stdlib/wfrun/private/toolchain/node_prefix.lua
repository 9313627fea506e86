-- Makes an installation of Node.js that is the job's own, so that `npm install -g` and `corepack enable` write there.
local core = require("wfrun.private.core")
local shell = require("wfrun.private.toolchain.shell")

local M = {}

-- npm takes the folder above the real path of `node` for its prefix, so that is a copy where a copy runs. The packages
-- npm and corepack are links, and the other global ones are left out. It prints "configured" if npm must be told the
-- prefix: `node` is a link after all, or a file of npm's names another.
local MAKE = [[
program=$1 folder=$2 prefix=$3 base=${1%/*/*}
package() {
  for path in "$base/lib/node_modules/$1" "${folder%/*}/lib/node_modules/$1" "$base/share/nodejs/$1"; do
    [ ! -d "$path" ] || { echo "$path"; return; }
  done
}
link() { [ ! -e "$1" ] || { mkdir -p "${2%/*}" && ln -s "$1" "$2"; }; }
if [ ! -e "$prefix/.ready" ]; then
  rm -rf "$prefix"; mkdir -p "$prefix/bin" "$prefix/lib/node_modules" || exit
  for path in "$base"/include/node "$base"/share/nodejs "$base"/lib/*/nodejs; do
    link "$path" "$prefix${path#"$base"}"
  done
  [ "$base" = /usr ] || for path in "$base"/lib/lib*.so*; do link "$path" "$prefix/lib/${path##*/}"; done
  case ${program##*/}$(head -c 4 "$program") in
    node*ELF) cp "$program" "$prefix/bin/node" && "$prefix/bin/node" --version >/dev/null 2>&1 ;;
    *) false ;;
  esac || ln -sf "$folder/node" "$prefix/bin/node"
  for name in npm corepack; do link "$(package $name)" "$prefix/lib/node_modules/$name"; done
  for pair in npm:npm/bin/npm-cli.js npx:npm/bin/npx-cli.js corepack:corepack/dist/corepack.js; do
    name=${pair%%:*} script=lib/node_modules/${pair#*:}
    if [ -e "$prefix/$script" ]; then
      ln -s "../$script" "$prefix/bin/$name"
    else
      link "$folder/$name" "$prefix/bin/$name"
    fi
  done
  : >"$prefix/.ready"
fi
if [ -L "$prefix/bin/node" ] || grep -qs '^ *prefix *=' "$prefix/lib/node_modules/npm/npmrc" "$HOME/.npmrc"; then
  echo configured
fi
]]

---Puts an installation first on the PATH, such that the job can add to it and no other job sees that.
---@param setup wfrun.Setup
---@param found wfrun.Installed
function M.enter(setup, found)
  local prefix, answer = found.root, nil
  if not prefix then
    prefix = setup:private_folder("node", found.text)
    answer = shell.ask(MAKE, found.real, found.folder, prefix) or error(("%s cannot be made"):format(prefix), 0)
  end
  local current = os.getenv("NPM_CONFIG_PREFIX")
  local is_ours = current ~= nil and current == os.getenv("WFRUN_NPM_PREFIX")
  if is_ours or answer == "configured" and not current then
    setup.ctx:setenv("NPM_CONFIG_PREFIX", prefix)
    setup.ctx:setenv("WFRUN_NPM_PREFIX", prefix)
  end
  core.add_path(prefix .. "/bin")
end

return M

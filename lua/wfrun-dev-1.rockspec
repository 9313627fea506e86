-- `luarocks make lua/wfrun-dev-1.rockspec` builds the module from this source tree; so does `luarocks make` in lua/.
rockspec_format = "3.0"
package = "wfrun"
version = "dev-1"
source = { url = "file://." }
description = {
  summary = "Checks, plans and runs Lua and GitHub Actions workflows",
  detailed = "The module holds the whole engine. It needs the libraries that docs/install.md lists, and pkg-config.",
}
supported_platforms = { "linux" }
dependencies = { "lua ~> 5.4" }
build = {
  type = "command",
  build_command = [[
    if [ ! -d core ]; then cd ..; fi &&
    make -j"`nproc`" CC="$(CC)" CFLAGS="$(CFLAGS)" LUA_CFLAGS="-I$(LUA_INCDIR)" build/lua/wfrun.so]],
  install_command = [[
    if [ ! -d core ]; then cd ..; fi &&
    mkdir -p "$(LIBDIR)" && cp build/lua/wfrun.so "$(LIBDIR)"]],
  copy_directories = {},
}

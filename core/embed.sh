#!/bin/sh
# Writes the C file that carries the supervisor and the stdlib inside the library.
# Usage: embed.sh SUPERVISOR STDLIB_FILE...
set -eu

bytes() {
  printf 'static const unsigned char %s[] = {\n' "$1"
  od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
  printf '};\n'
}

printf '#include "lua/state.h"\n'
cat <<END
__asm__(".pushsection .rodata\\n.globl wf_supervisor_image\\n.hidden wf_supervisor_image\\n"
        "wf_supervisor_image: .incbin \\"$1\\"\\n.popsection");
const size_t wf_supervisor_size = $(wc -c <"$1");
END
shift

count=0
for file; do
  count=$((count + 1))
  bytes "module_$count" "$file"
done
printf 'const wfl_module wfl_stdlib[] = {\n'
count=0
for file; do
  count=$((count + 1))
  name=$(printf '%s' "$file" | sed 's|^stdlib/||; s|\.lua$||; s|/init$||; s|/|.|g')
  printf '{"%s", "@%s", module_%d, sizeof module_%d},\n' "$name" "$file" "$count" "$count"
done
printf '{0}};\n'

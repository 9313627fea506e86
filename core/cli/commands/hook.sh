# shellcheck shell=sh
refs=$(cat && echo .)
refs=${refs%.}

# Runs the hook that was here before. It may go by its own name and its neighbours, as those of hook managers do,
# so it runs as pre-push in a folder of links that stands beside this one.
run_earlier_hook() (
  links=$(mktemp -d "$hooks.XXXXXX") || exit
  trap 'rm -rf "$links"' EXIT
  trap 'exit 1' HUP INT TERM
  for file in "$hooks"/* "$hooks"/.[!.]*; do
    if [ -e "$file" ] && [ "$file" != "$hooks/pre-push" ]; then ln -s "$file" "$links/"; fi
  done
  cp -Pp "$earlier" "$links/pre-push" || exit
  printf %s "$refs" | "$links/pre-push" "$@"
  status=$?
  rm -f "$links/pre-push" || exit
  for file in "$links"/* "$links"/.[!.]*; do # what it wrote beside itself
    if [ -e "$file" ] && [ ! -L "$file" ]; then mv -f "$file" "$hooks/"; fi
  done
  exit "$status"
)

hooks=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P) || exit
earlier=$hooks/pre-push.before-wfrun
# A hook manager that was installed again has moved this script aside and calls it, so it has run already.
if [ -x "$earlier" ] && ! cmp -s "$earlier" "$hooks/pre-push"; then
  run_earlier_hook "$@" || exit
fi

run_wfrun() {
  program=$1
  shift
  if [ -x "$program" ] || program=$(command -v wfrun); then
    printf %s "$refs" | "$program" "$@"
  else
    echo "wfrun is gone, so the push is stopped. Install it again, or remove $0" >&2
    exit 1
  fi
}

# shellcheck shell=sh disable=SC2154
# A remote helper for git (see gitremote-helpers(7)), through which a checkout reaches its `origin`.
# Its arguments are `fetch` or `push`, and then the remote's name and URL. `fetch` serves for both directions.
#
# wfrun puts these variables before this text:
#   own_url      the repository's address on GitHub
#   server       the address of the run's copy, and `token` for it
#   users_url    the user's remote, if they have one
#   is_trusted   not empty if a push to `origin` goes there, and not to the run's copy
#   uncommitted  the commits that hold uncommitted work

mode=$1 remote=$2 url=$3
written_url=$(git config "remote.$remote.url" 2>/dev/null)
# The pushurl that wfrun has set must not outlast a `git remote set-url`.
[ "$url" != "$own_url" ] || url=${written_url:-$url}

# Prints HOST/OWNER/REPO for a URL or an address in scp's form.
plain_name() {
  printf '%s\n' "$1" | sed -E 's|^[a-z+]*://||; s|^[^/]*@||; s|:|/|; s|/*$||; s|\.git$||' | tr '[:upper:]' '[:lower:]'
}

# Says whether the remote is the run's repository. The user's `insteadOf` may have changed the URL that git gives.
is_own() {
  [ "$written_url" = "$own_url" ] && return
  name=$(plain_name "$url")
  [ "$name" = "$(plain_name "$own_url")" ] || [ "$name" = "$(plain_name "$users_url")" ]
}

# Runs git for the run's copy, in place of this process. The token stays out of the arguments, which all users can see.
exec_with_server() {
  header="'http.extraheader=' 'http.extraheader=Authorization: Bearer $token'"
  GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }$header" no_proxy='*' NO_PROXY='*' exec git "$@"
}

holds_uncommitted_work() {
  for commit in $uncommitted; do
    git merge-base --is-ancestor "$commit" "$1" 2>/dev/null && return
  done
}

# Runs `git push` to $url. Where wfrun's `pushInsteadOf` could send that here again, a `pushurl` overrides it.
git_push() {
  if [ -n "$is_trusted" ] && [ -z "$uncommitted" ]; then
    git push "$url" "$@"
  else
    git -c "remote.wfrun.url=$url" -c "remote.wfrun.pushurl=$url" push wfrun "$@"
  fi
}

# Pushes some refspecs to $url, and reports on each. If one would publish uncommitted work, none is pushed.
push() {
  report='' failure='the push failed' tab=$(printf '\t')
  for refspec; do
    source=${refspec%:*}
    if [ -n "$uncommitted" ] && holds_uncommitted_work "${source#+}"; then
      failure='wfrun never publishes uncommitted work; commit it first'
      options=''
    fi
  done
  # shellcheck disable=SC2086
  [ -z "$options" ] || report=$(git_push $options "$@" </dev/null)
  for refspec; do
    ref=${refspec##*:}
    line=$(printf '%s\n' "$report" | grep -F ":$ref$tab") # FLAG, FROM:TO and a summary, with tabs between
    case $line in
      '') echo "error $ref $failure" ;;
      '!'*) echo "error $ref ${line##*"$tab"}" ;;
      *) echo "ok $ref" && pushed="$pushed $refspec" ;;
    esac
  done
  echo
}

# Speaks the helpers' protocol for a push, which it leaves to another git.
relay() {
  options='--porcelain --no-verify --no-follow-tags' refspecs='' pushed=''
  set -f
  while read -r command first second; do
    case "$command $first" in
      'capabilities ') printf 'option\npush\n\n' ;;
      'option cas') options="$options --force-with-lease=$second" && echo ok ;;
      'option push-option') options="$options --push-option=$second" && echo ok ;;
      'option dry-run' | 'option atomic') options="$options --$first" && echo ok ;;
      'option '*) echo unsupported ;;
      'list for-push')
        refs=$(git ls-remote --refs -- "$url" </dev/null) || exit
        [ -z "$refs" ] || printf '%s\n' "$refs" | tr '\t' ' '
        echo
        ;;
      'push '*) refspecs="$refspecs $first" ;;
      ' ')
        [ -n "$refspecs" ] || return 0
        # shellcheck disable=SC2086
        push $refspecs
        refspecs=''
        ;;
      *)
        echo "wfrun answers for this remote only at $own_url; run: git config --unset remote.$remote.vcs" >&2
        exit 1
        ;;
    esac
  done
}

if ! is_own; then
  # git's own helper can do all but refuse uncommitted work.
  case "$mode ${uncommitted:+dirty} $url" in
    'push dirty '*) relay ;;
    *' http://'* | *' https://'*) exec git remote-http "$remote" "$url" ;;
    *) relay ;;
  esac
elif [ "$mode" = push ] && [ -n "$is_trusted" ]; then
  [ "$written_url" != "$own_url" ] || url=$users_url
  relay
  # The run's copy follows, for later jobs and for the summary.
  case $options in *--dry-run*) pushed='' ;; esac
  # shellcheck disable=SC2086
  [ -z "$pushed" ] || (exec_with_server -c "remote.wfrun.url=$server/sent" -c "remote.wfrun.pushurl=$server/sent" \
    push --quiet --force --no-verify --no-follow-tags wfrun $pushed >&2)
  exit 0
else
  exec_with_server remote-http "$remote" "$server"
fi

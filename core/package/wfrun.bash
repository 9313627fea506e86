# Completion for wfrun in bash, with or without the bash-completion package. wfrun itself finds the candidates.
# shellcheck shell=bash

_wfrun() {
  local words=() word i glue='' adds lines program=${COMP_WORDS[0]/#\~\//$HOME/}
  # bash has split the words at = and :, and has left their quotes.
  for ((i = 1; i <= COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]//[\"\'\\]/}
    if ((i > 1)) && [[ $glue || $word == [=:] ]]; then words[-1]+=$word; else words+=("$word"); fi
    [[ $word == [=:] ]] && glue=1 || glue=''
  done
  mapfile -t lines < <("$program" __complete "${words[@]}" 2>/dev/null)
  adds=${lines[0]-}
  lines=("${lines[@]:1}")
  COMPREPLY=("${lines[@]%%$'\t'*}")
  [[ $glue ]] && word=''
  [[ $adds == files || $adds == folders ]] || return 0
  # As file names, candidates get their quoting and a folder's slash. A command must not get that slash.
  if ((${#COMPREPLY[@]} != 1)) || [[ ! -d ${COMPREPLY[0]} ]]; then compopt -o filenames 2>/dev/null; fi
  [[ $adds == files ]] && adds=-f || adds=-d
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$adds" -- "$word")
}

complete -F _wfrun wfrun

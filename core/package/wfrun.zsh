#compdef wfrun
# Completion for wfrun in zsh. wfrun itself finds the candidates.

local -a lines candidates
local program=${(Q)words[1]} result=1
lines=("${(@f)$(${program/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
candidates=("${(@)lines[2,-1]/$'\t'/:}")
candidates=("${(@)candidates%:}")
compset -P 1 '-*='
_describe wfrun candidates && result=0
case $lines[1] in
  files) _files && result=0 ;;
  folders) _files -/ && result=0 ;;
esac
return result

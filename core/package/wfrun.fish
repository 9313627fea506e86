# Completion for wfrun in fish. wfrun itself finds the candidates.

function __wfrun_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l flag (string match -r -- '^-[^=]*=' "$typed")
    set -l rest (string replace -r -- '^-[^=]*=' '' "$typed")
    set -l program (string replace -r -- '^~/' "$HOME/" $words[1])
    type -q $program; or return
    set -l lines ($program __complete $words[2..-1] "$typed" 2>/dev/null)
    set -l found $lines[2..-1]
    switch "$lines[1]"
        case files
            set -a found (__fish_complete_path "$rest")
        case folders
            set -a found (__fish_complete_directories "$rest")
    end
    for candidate in $found
        printf '%s%s\n' "$flag" $candidate
    end
end

complete -c wfrun -f -a '(__wfrun_complete)'

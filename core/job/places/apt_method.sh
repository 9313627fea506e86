#!/bin/bash -p
# wfrun's method for apt, in front of the real one of the same name (http or https). It hands apt the files that earlier
# jobs downloaded, and copies new ones to where wfrun collects them. apt checks every file as if a server had sent it.
#
# A file whose SHA-256 apt knows is taken from the store by that. Any other index, such as InRelease, is always asked
# of its server. A record, named like apt's own file, has the answer for when the server cannot be reached: the
# SHA-256 of the content, or "absent".
#
# With the argument `updated` it is a hook that runs after `apt-get update`.

shopt -s extglob nullglob
store=/run/wfrun/apt # read-only: sha256/, and records in own/ (this job's) and shared/ (any job's)
work=/var/cache/wfrun-apt
requests=$work/requests.$$ # a line for each request of an index: URI, file, whether its hash is known, record's folder
real=/usr/lib/apt/methods/${0##*/}
sources=()
accepts_unsigned=

# Reads one message into `kind`, `text` and the array `field`. Requests lose their Last-Modified, so that the answer
# has content to keep. Fails at the end of the input.
read_message() {
    local line
    kind='' text='' field=()
    while IFS= read -r line; do
        case $kind:$line in
        :) continue ;;
        "$kind:") return 0 ;;
        :*) kind=${line%% *} ;;
        600:Last-Modified:*) continue ;;
        601:*::source*=* | 601:*Repositories=*) note_setting "${line#*: }" ;;
        601:*) ;;
        *) field[${line%%:*}]=${line#*: } ;;
        esac
        text+=$line$'\n'
    done
    return 1
}

note_setting() {
    local value=${1#*=}
    case ${1,,} in
    dir::etc::sourcelist=/* | dir::etc::sourceparts=/*) sources+=("$value") ;;
    dir::etc::sourcelist=* | dir::etc::sourceparts=*) sources+=("/etc/apt/$value") ;;
    acquire::allow*repositories=0 | acquire::allow*repositories=false) ;;
    acquire::allow*repositories=*) accepts_unsigned=yes ;;
    esac
}

# Succeeds if apt checks the signature of every source. Only then can another job's records do no harm.
checks_signatures() {
    [[ ! $accepts_unsigned ]] && ((${#sources[@]})) &&
        ! grep -Rqsi -E '^[^#]*(trusted|allow-[a-z-]*)[[:space:]]*[=:]' "${sources[@]}"
}

# Copies the stored content with the SHA-256 $1 to the file $2. Fails if there is none, or it is damaged.
restore() {
    [[ -f $store/sha256/$1 ]] || return
    if [[ $(tee "$2" < "$store/sha256/$1" | sha256sum) != "$1 "* ]] || [[ ! -f $2 ]]; then
        rm -f "$2"
        return 1
    fi
    : > "$work/used/$1"
}

# Tells apt that the URI $1 is in the file $2, with the SHA-256 $3.
report_done() {
    printf '200 URI Start\nURI: %s\n\n' "$1"
    printf '201 URI Done\nURI: %s\nFilename: %s\nSHA256-Hash: %s\n\n' "$1" "$2" "$3"
}

# Notes the answer $2 for the index file $1. The hook makes a record of it.
note_answer() {
    printf '%s %s\n' "$2" "${1%/partial/*}" > "$work/answers/${1##*/}"
}

# Removes this machine's indexes of the source whose Release file $1 has just arrived, once in a job. apt then asks for
# them, so that the store has all of them, whatever becomes of the machine's. With $2, the machine's Release files go
# too, since apt would prefer them if they are newer.
clear_lists() {
    local name=${1##*/} list
    [[ $1 == */partial/* && $name == *_@(In|)Release ]] || return 0
    local prefix=${1%/partial/*}/${name%_*}_
    [[ -e $work/cleared/${prefix##*/} ]] && return
    : > "$work/cleared/${prefix##*/}"
    local old=()
    for list in "$prefix"*; do
        case ${list#"$prefix"} in
        InRelease | Release | Release.gpg) [[ $2 ]] && old+=("$list") ;;
        Packages* | Sources* | Contents*) old+=("$list") ;;
        *Release | *Release.gpg) ;;
        *) [[ $prefix == *_dists_* ]] && old+=("$list") ;; # else it is of another source, in a folder below this one
        esac
    done
    rm -f "${old[@]}"
}

note_request() {
    local name=${field[Filename]##*/} records=none
    if [[ -f $store/own/$name ]]; then
        records=own
    elif [[ -f $store/shared/$name ]] && checks_signatures; then
        records=shared
    fi
    printf '%s\t%s\t%s\t%s\n' "${field[URI]}" "${field[Filename]}" "${field[Expected-SHA256]:-unknown}" $records \
        >> "$requests"
}

# Sets `file`, `expected` and `records` from the latest request for the message's URI. Fails if it was for no index.
find_request() {
    local uri rest found=
    while IFS=$'\t' read -r uri rest; do
        [[ $uri == "${field[URI]}" ]] && found=$rest
    done < "$requests"
    [[ $found ]] && IFS=$'\t' read -r file expected records <<< "$found"
}

# Answers apt's requests from the store on descriptor 3, and passes on the rest.
handle_requests() {
    while read_message; do
        local hash=${field[Expected-SHA256]}
        if [[ $kind == 600 && $hash =~ ^[0-9a-f]{64}$ ]] && restore "$hash" "${field[Filename]}"; then
            report_done "${field[URI]}" "${field[Filename]}" "$hash" >&3
            continue
        fi
        [[ $kind == 600 && (${field[Index-File]} == true || ${field[Filename]} == *_Release.gpg) ]] && note_request
        printf '%s\n' "$text"
    done
}

keep_download() {
    local hash=${field[SHA256-Hash]} file expected records
    [[ $hash =~ ^[0-9a-f]{64}$ ]] || return 0
    cat "${field[Filename]}" > "$work/sha256/$hash" 2> /dev/null || rm -f "$work/sha256/$hash"
    if find_request && [[ $expected == unknown ]]; then
        note_answer "$file" "$hash"
        clear_lists "$file"
    fi
}

# Answers in place of the real method's failure, if its server could not be reached and there is a record.
replace_failure() {
    local file expected records answer
    find_request || return
    case ${field[Transient-Failure]}:${field[FailReason]} in
    *:HttpError404) note_answer "$file" absent; return 1 ;;
    true:* | *:Timeout | *:ConnectionRefused | *:ConnectionTimedOut | *:ResolveFailure | *:TmpResolveFailure) ;;
    *) return 1 ;;
    esac
    [[ $records != none ]] && read -r answer < "$store/$records/${file##*/}" || return
    if [[ $answer == absent ]]; then
        printf '400 URI Failure\nURI: %s\nMessage: 404  Not Found, in an earlier run\nFailReason: HttpError404\n\n' \
            "${field[URI]}"
    else
        [[ $expected == unknown ]] && restore "$answer" "$file" || return
        clear_lists "$file" "${records#shared}"
        printf '104 Warning\nURI: %s\nMessage: The server cannot be reached, so wfrun uses its stored copy\n\n' \
            "${field[URI]}"
        report_done "${field[URI]}" "$file" "$answer"
    fi
    note_answer "$file" "$answer"
}

# Passes the real method's answers on to apt.
handle_answers() {
    while read_message; do
        [[ $kind == 201 ]] && keep_download
        [[ $kind == 400 ]] && replace_failure && continue
        printf '%s\n' "$text"
    done
}

# Succeeds if apt has put the Release file that the note $1 is about among its lists. It calls an InRelease whose
# signature it was told to ignore Release.
is_accepted() {
    local answer lists name=${1##*/}
    [[ -f $1 ]] && read -r answer lists < "$1" &&
        [[ $(sha256sum "$lists/$name" "$lists/${name/%InRelease/Release}" 2> /dev/null) == *"$answer "* ]]
}

# Makes records of the answers, but not of a Release file or signature that apt has rejected.
make_records() {
    local note answer
    for note in "$work"/answers/*; do
        read -r answer _ < "$note"
        if [[ $answer == absent || $note != *Release?(.gpg) ]] || is_accepted "${note%.gpg}"; then
            echo "$answer" > "$work/records/${note##*/}"
        fi
    done
    rm -f "$work"/answers/*
}

umask 022
declare -A field
[[ -d $work/used ]] || mkdir -p "$work"/{sha256,answers,records,cleared,used} 2> /dev/null
if [[ $1 == updated ]]; then
    [[ -w $work/used ]] && make_records
    exit 0
fi
[[ -w $work/used ]] || exec "$real"
: > "$requests"
# apt learns of the real method's death only once this process has ended too.
exec 3>&1 > >("$real" 3>&- | handle_answers; kill $$ 2> /dev/null)
handle_requests

#!/bin/sh
# Runs a compile through ccache or sccache, so that a hit is never stale.
# Usage: cached.sh ABOUT FLAG ASSEMBLER COUNT LAUNCHER... COMPILER ARGUMENT...
#
# A hit starts no compiler, and a cache checks only the headers that were read last time. So the preprocessor runs
# first, by FLAG, in view of the watcher. That gives the step its record, and the cache a key: all the files and the
# variables that are read today. ABOUT holds the compiler's digests, and the variables that it is known to read.
about=$1 flag=$2 assembler=$3 count=$4 log=$BUILDPY_WATCH
shift 4

preprocess() {
    shift "$count"
    eval "before= output=\${$#}"
    for word; do
        shift
        case $before:$word in
            -X*) set -- "$@" "$word" ;;
            -o:* | -MF:* | *:-o | *:-MF | *:-MD | *:-c | *:-S | *:-cubin | *:-ptx | *:-fatbin | *:-optix-ir) ;;
            *) set -- "$@" "$word" ;;
        esac
        # Opening a file that a flag names puts it on record, though only a later stage may read it.
        file=${word##*=}
        case $before:$file in :* | *:"$output"*) ;; *) [ ! -f "$file" ] || true < "$file" ;; esac
        before=$word
    done
    "$@" "$flag" > /dev/null 2>&1
}

# Prints the files that the preprocessor read and did not write: the "texts", which the watcher has hashed, the
# "binaries", or the "key". An absolute path stays out of the key, as it may be that of one checkout.
seen() {
    awk -F '\t' -v wanted="$1" '
        /^=/ && $1 !~ /^=(LD_LIBRARY_)?PATH$/ { values[substr($1, 2)] = $2 }
        $1 == "w" { own[$2] }
        $1 == "f" && $4 && !($2 in own) && wanted == "texts" { print $2 }
        $1 == "f" && $4 && !($2 in own) && wanted == "key" { print $4, ($2 ~ /^\// ? "" : $2) }
        $1 == "v" && wanted == "key" && ($2 in values) { print $2, values[$2] }
        $1 == "f" && !$4 && !($2 in own) && wanted == "binaries" { print $2 }
    ' "${log%/*/*}/variables" "$about" "$log"
}

# A profile, or a file that the assembler takes in, is read only after the cache has answered.
reads_more_later() {
    case $* in *-fprofile-use* | *-instr-use* | *-sample-use* | *-fauto-profile* | *-fbranch-prob*) return ;; esac
    seen texts | tr '\n' '\0' | LC_ALL=C xargs -0 grep -ilsE '\.(incbin|include[[:space:]]+\\")' -- | grep -q .
}

if [ -z "$log" ] || ! preprocess "$@" || reads_more_later "$@"; then
    shift "$count"
    exec "$@"
fi
key=$(mktemp) || exit
trap 'rm -f "$key"' EXIT
trap 'exit 130' INT TERM HUP
{ seen key; seen binaries | tr '\n' '\0' | xargs -0 -r sha256sum -- | cut -c 1-64; } | LC_ALL=C sort -u > "$key"
[ -z "$assembler" ] || { "$assembler" --version > /dev/null && cksum < "$(command -v "$assembler")" >> "$key"; }
# The variable would override the files that the user's ccache.conf names.
case $1 in */ccache) ccache=$1 ;; */sccache) ccache=false ;; *) ccache=ccache ;; esac
theirs=$("$ccache" -k extra_files_to_hash 2> /dev/null) || theirs=$CCACHE_EXTRAFILES
CCACHE_EXTRAFILES=$key${theirs:+:$theirs} SCCACHE_EXTRAFILES=$key${SCCACHE_EXTRAFILES:+:$SCCACHE_EXTRAFILES} "$@"

#!/bin/sh
# Runs a compile through ccache or sccache, so that a hit is never stale.
# Usage: cached.sh ABOUT FLAG ASSEMBLER COUNT LAUNCHER... COMPILER ARGUMENT...
#
# A hit starts no compiler, and a cache checks only the headers that were read last time. So the preprocessor runs first,
# by FLAG, in view of the watcher. That gives the step its record, and the cache a key: all the files that are read
# today, and the variables. ABOUT holds the compiler's digests, and the variables that it is known to read.
about=$1 flag=$2 assembler=$3 count=$4 log=$BUILDPY_WATCH
shift 4

preprocess() {
    shift "$count"
    before=
    for word; do
        shift
        case $before:$word in
            -X*) set -- "$@" "$word" ;;
            *:-fprofile-*use* | *:-fauto-profile* | *:-fbranch-probabilities) return 1 ;; # a later stage reads a profile
            -o:* | -MF:* | *:-o | *:-MF | *:-MD | *:-c | *:-S | *:-cubin | *:-ptx | *:-fatbin | *:-optix-ir) ;;
            *) set -- "$@" "$word" ;;
        esac
        before=$word
    done
    "$@" "$flag" > /dev/null 2>&1
}

# Prints the files that the preprocessor read and did not write: their paths, or else the key. An absolute path stays out
# of the key, as it may be that of one checkout.
seen() {
    awk -F '\t' -v wanted="$1" '
        /^=/ && $1 !~ /^=(LD_LIBRARY_)?PATH$/ { values[substr($1, 2)] = $2 }
        $1 == "w" { own[$2] }
        $1 == "f" && $4 && !($2 in own) { if (wanted == "paths") print $2; else print $4, ($2 ~ /^\// ? "" : $2) }
        $1 == "v" && wanted == "key" && ($2 in values) { print $2, values[$2] }
    ' "${log%/*/*}/variables" "$about" "$log"
}

# The assembler reads the files of these directives, after the cache has answered.
assembles_files() {
    seen paths | tr '\n' '\0' | LC_ALL=C xargs -0 grep -lsE '\.(incbin|include[[:space:]]+\\")' -- | grep -q .
}

if [ -z "$log" ] || ! preprocess "$@" || assembles_files; then
    shift "$count"
    exec "$@"
fi
key=$(mktemp) || exit
trap 'rm -f "$key"' EXIT
trap 'exit 130' INT TERM HUP
[ -e "$log" ] && seen key | LC_ALL=C sort -u > "$key"
[ -z "$assembler" ] || { "$assembler" --version > /dev/null && cksum < "$(command -v "$assembler")" >> "$key"; }
case $1 in *ccache) cache=$1 ;; *) cache=ccache ;; esac
case $cache in *sccache) ;; *) CCACHE_EXTRAFILES=$("$cache" -k extra_files_to_hash 2> /dev/null || echo "$CCACHE_EXTRAFILES") ;; esac
CCACHE_EXTRAFILES=$key${CCACHE_EXTRAFILES:+:$CCACHE_EXTRAFILES} \
    SCCACHE_EXTRAFILES=$key${SCCACHE_EXTRAFILES:+:$SCCACHE_EXTRAFILES} "$@"

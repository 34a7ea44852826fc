#!/usr/bin/env bash
# Starts an sccache-dist scheduler and one build server on loopback, to try distributed compiles on one machine.
# Needs root, bubblewrap and sccache-dist. Stop both with: kill $(cat DIR/*.pid)
#
#     local-sccache-dist.sh DIR [SCHEDULER_PORT [SERVER_PORT]]
#     export SCCACHE_CONF=DIR/client.toml
set -euo pipefail

mkdir -p "${1:?name a folder for the settings, caches and logs}"
dir=$(realpath "$1")
scheduler=127.0.0.1:${2:-10600}
server=127.0.0.1:${3:-10501}
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
umask 077

cat > "$dir/scheduler.toml" <<EOF
public_addr = "$scheduler"
client_auth = { type = "token", token = "$token" }
server_auth = { type = "token", token = "$token" }
EOF
cat > "$dir/server.toml" <<EOF
public_addr = "$server"
scheduler_url = "http://$scheduler"
cache_dir = '$dir/toolchains'
scheduler_auth = { type = "token", token = "$token" }
builder = { type = "overlay", build_dir = '$dir/builds', bwrap_path = '$(command -v bwrap)' }
EOF
cat > "$dir/client.toml" <<EOF
[dist]
scheduler_url = "http://$scheduler"
cache_dir = '$dir/client'
auth = { type = "token", token = "$token" }
EOF
umask 022

for role in scheduler server; do
    SCCACHE_NO_DAEMON=1 sccache-dist $role --config "$dir/$role.toml" > "$dir/$role.log" 2>&1 &
    echo $! > "$dir/$role.pid"
    sleep 1
done

for _ in $(seq 60); do
    if SCCACHE_CONF="$dir/client.toml" sccache --dist-status | grep -q '"num_servers":1'; then
        echo "export SCCACHE_CONF=$dir/client.toml"
        exit 0
    fi
    sleep 1
done
echo "the build server did not register; see $dir/server.log" >&2
kill $(cat "$dir"/*.pid)
exit 1

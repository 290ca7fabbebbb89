# shellcheck shell=bash disable=SC2034
# Settings and helpers for the lab's scripts, which source this file.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
PROFILE=${LAB_PROFILE:-dev}
BINARIES=${CARGO_TARGET_DIR:-$ROOT/target}/${PROFILE/dev/debug}
TOOLS=${LAB_TOOLS:-/var/cache/borg-lab}
STATE=${LAB_STATE:-/var/lib/borg-lab}
KUBERNETES=1.34.3
NODE_IP=198.18.0.1
POD_CIDR=198.18.16.0/20
SERVICE_CIDR=198.19.0.0/20
API_SERVICE_IP=198.19.0.1
DNS_SERVICE_IP=198.19.0.10
PAUSE_IMAGE=lab.test/pause:1
DATABASE_IMAGE=lab.test/databases:1
# The node has the two images under this name too.
MIRROR=lab.test/mirror
LAB_PATH=$TOOLS/bin:$TOOLS/usr/bin:$PATH

fail() {
  echo "error: $*" >&2
  exit 1
}

# need PROGRAM REMEDY
need() { command -v "$1" >/dev/null || fail "$1 is not installed. $2"; }

wait_for() {
  for _ in $(seq 400); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.3
  done
  fail "gave up waiting for: $*. The logs are in $STATE/log."
}

# Prints the id of the node's process 1, and fails if the lab is down.
node_pid() {
  local pid
  [ -f "$STATE/pid" ] && pid=$(pgrep -P "$(cat "$STATE/pid")") && grep -qa cluster/node "/proc/$pid/cmdline" &&
    echo "$pid"
}

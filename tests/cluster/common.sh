# shellcheck shell=bash disable=SC2034
# Settings and helpers for the lab's scripts, which source this file.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
PROFILE=${LAB_PROFILE:-lab}
BINARIES=${CARGO_TARGET_DIR:-$ROOT/target}/$PROFILE
TOOLS=${LAB_TOOLS:-/var/cache/borg-lab}
STATE=${LAB_STATE:-/var/lib/borg-lab}
NEWEST_KUBERNETES=1.34.3
OLDEST_KUBERNETES=1.29.4
KUBERNETES=${LAB_KUBERNETES:-$NEWEST_KUBERNETES}
# A current borgmatic and Borg 1.4, which are newer than Debian's.
NEWER_CLIENTS=$TOOLS/clients/bin
NODE_IP=198.18.0.1
NODE_PODS=198.18.16.0/21
# Only pods that tolerate its taint run on the second node, so a test can drain it or switch it off.
SECOND_NODE=lab-2
SECOND_NODE_IP=198.18.0.2
SECOND_NODE_PODS=198.18.24.0/21
SECOND_NODE_STATE=$STATE/$SECOND_NODE
POD_CIDR=198.18.16.0/20
SERVICE_CIDR=198.19.0.0/20
API_SERVICE_IP=198.19.0.1
DNS_SERVICE_IP=198.19.0.10
PAUSE_IMAGE=lab.test/pause:1
DATABASE_IMAGE=lab.test/databases:1
# The nodes have the two images under this name too.
MIRROR=lab.test/mirror
# The commit of each released format version, and where the build of the one that LAB_RELEASED names is kept.
RELEASES=([1]=991e5c593cc33cd8ecaadd8ec5dd967ef9877917 [2]=571b48e35da5ee459d47bd6ff3cfd875bfb597d5)
RELEASED_COMMIT=${RELEASES[${LAB_RELEASED:-0}]:-}
RELEASED=${CARGO_TARGET_DIR:-$ROOT/target}/released/$RELEASED_COMMIT-$PROFILE
# Where deploy/operator-deployment.yaml expects the images.
REGISTRY=registry.example
LAB_PATH=$TOOLS/kubernetes-$KUBERNETES/bin:$TOOLS/bin:$TOOLS/usr/bin:$PATH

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
  fail "timed out waiting for: $*. The logs are in $STATE/log."
}

# Prints the id of the node's process 1, and fails if the lab is down.
node_pid() {
  local pid
  [ -f "$STATE/pid" ] && pid=$(pgrep -P "$(cat "$STATE/pid")") && grep -qa cluster/node "/proc/$pid/cmdline" &&
    echo "$pid"
}

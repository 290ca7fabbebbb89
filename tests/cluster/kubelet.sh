# shellcheck shell=bash
# What runs on each of the lab's nodes: containerd, the kubelet and kube-proxy. The nodes' scripts source this file.

# start NAME COMMAND...
start() { "${@:2}" >>"$STATE/log/$1.log" 2>&1 & }

# The kubelet sets these machine-wide values; give it private copies instead.
shield_sysctls() {
  local name
  for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -e "/proc/sys/$name" ] || continue
    cp "/proc/sys/$name" "/run/${name##*/}"
    mount --bind "/run/${name##*/}" "/proc/sys/$name"
  done
}

# prepare_node NAME DIRECTORY POD_SUBNET: sets up the node's namespaces and its configuration, and starts containerd.
prepare_node() {
  local name=$1 home=$2 subnet=$3
  mount -t tmpfs tmpfs /run
  shield_sysctls
  # Beside the cgroups of version 1, the node needs none of version 2, and crun does not work with both.
  if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
  hostname "$name"
  ip link set lo up
  sysctl -qw net.ipv4.ip_forward=1
  mkdir -p "$home"/{cni,log/pods}
  # Older kubelets have no setting for the place of the pods' logs.
  mount --bind "$home/log" /var/log
  cat >"$home/cni/lab.conflist" <<END
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$subnet", "dataDir": "$home/ipam",
  "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >"$home/containerd.toml" <<END
version = 2
root = "$home/containerd"
state = "/run/containerd"
grpc.address = "$home/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$home/cni" }
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options.BinaryName = "${LAB_RUNTIME:-runc}" }
END
  cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$home/containerd.sock
authentication: {x509: {clientCAFile: $STATE/ca.crt}}
tlsCertFile: $STATE/node.crt
tlsPrivateKeyFile: $STATE/node.key
cgroupDriver: cgroupfs
cgroupRoot: /borg-$name
failSwapOn: false
oomScoreAdj: 0
maxPods: 250
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
resolvConf: ""
clusterDNS: [$DNS_SERVICE_IP]
clusterDomain: cluster.local
END
  start "containerd-$name" containerd -c "$home/containerd.toml"
}

# The kubelet exits if containerd is slow to answer, and relies on being started again, as systemd would do.
restarting() { while :; do "$@" || sleep 1; done; }

# start_node NAME DIRECTORY ADDRESS [KUBELET_FLAG...]
start_node() {
  start "kubelet-$1" restarting kubelet --kubeconfig="$KUBECONFIG" --config="$2/kubelet.yaml" --root-dir="$2/kubelet" \
    --cert-dir="$2/kubelet/pki" --node-ip="$3" --housekeeping-interval=1m "${@:4}"
  start "proxy-$1" kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr="$POD_CIDR" --conntrack-max-per-core=0 \
    --oom-score-adj=0
}

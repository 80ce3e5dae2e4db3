#!/usr/bin/env bash
# The first process in the namespaces of cluster.sh: starts the node, and then runs COMMAND.
set -euo pipefail
tools=$1 dir=$2
shift 2
address=10.99.0.1 pods=10.244.0.0/24
(($$ == 1)) || exit 2
cd "$dir"

retry() {
    for _ in {1..600}; do
        if "$@" &>/dev/null; then return; fi
        sleep 0.2
    done
    tail -n 5 ./*.log >&2
    echo "error: this never succeeded: $*" >&2
    return 1
}

start() { "$@" &>"$1.log" & }

# Leaves the node nothing of the machine's to change.
isolate() {
    hostname node
    mount -t tmpfs tmpfs /run
    mkdir /run/cgroup /run/proc
    mount -t tmpfs tmpfs /run/cgroup
    while read -r hierarchy group; do
        mount --bind --mkdir "$group" "/run/cgroup/$hierarchy"
    done <cgroups
    umount --recursive /sys
    mount -t sysfs sysfs /sys
    mount --move /run/cgroup /sys/fs/cgroup
    for path in var/lib var/log; do
        mkdir -p "$path"
        mount --bind "$path" "/$path"
    done
    # Only the sysctls of this network namespace stay writable.
    mount -t proc proc /run/proc
    mount --bind -o ro /proc/sys /proc/sys
    mount --bind /run/proc/sys/net /proc/sys/net
    # The kubelet wants these values, and reads them from ordinary files.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=$(mktemp -p /run)
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    echo "nameserver $address" >resolv.conf
    mount --bind resolv.conf /etc/resolv.conf
    mount --make-rshared /
    ip link set lo up
    ip link add node0 type bridge
    ip address add "$address/24" dev node0
    ip link set node0 up
    ip route add default dev node0
}

configure() {
    local flags=(--kubernetes-version "$(kubeadm version -o short)" --cert-dir "$dir/pki"
        --apiserver-advertise-address "$address")
    kubeadm init phase certs all "${flags[@]}" &>kubeadm.log
    kubeadm init phase kubeconfig all "${flags[@]}" --kubeconfig-dir "$dir" &>>kubeadm.log
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$pods"}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = { bin_dir = "$tools/cni/usr/lib/cni", conf_dir = "$dir/cni" }
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $dir/pki/ca.crt}}
cgroupDriver: cgroupfs
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: 0
clusterDNS: [$address]
clusterDomain: cluster.local
# A changed ConfigMap or Secret reaches a pod this often; by default, each minute.
syncFrequency: 3s
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
    # The guide's hosts are the node and the chart's Service. No other name is forwarded.
    cat >Corefile <<END
. {
    bind $address
    rewrite name exact mcp.example.com mecha.mecha.svc.cluster.local
    hosts /dev/null example.com {
        $address login.example.com
    }
    kubernetes cluster.local {
        kubeconfig $dir/super-admin.conf
        ttl 1
    }
}
END
}

isolate
configure
start containerd --config containerd.toml
start etcd --data-dir /run/etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$address" \
    --service-cluster-ip-range 10.96.0.0/12 --authorization-mode Node,RBAC \
    --client-ca-file pki/ca.crt --tls-cert-file pki/apiserver.crt \
    --tls-private-key-file pki/apiserver.key --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate pki/apiserver-kubelet-client.crt \
    --kubelet-client-key pki/apiserver-kubelet-client.key \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key
retry ctr version
retry kubectl get --raw /readyz
kubectl create clusterrolebinding kubelet-api --clusterrole system:kubelet-api-admin \
    --user kube-apiserver-kubelet-client >/dev/null
start kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false \
    --secure-port 0 --use-service-account-credentials --root-ca-file pki/ca.crt \
    --service-account-private-key-file pki/sa.key --flex-volume-plugin-dir /run/flex
start kube-scheduler --kubeconfig scheduler.conf --leader-elect=false --secure-port 0
start kubelet --config kubelet.yaml --kubeconfig kubelet.conf --node-ip "$address" \
    --volume-plugin-dir /run/flex
start kube-proxy --kubeconfig super-admin.conf --cluster-cidr "$pods" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0
start coredns -conf Corefile
retry kubectl wait node/node --for condition=Ready --timeout 1s
retry kubectl get serviceaccount default
# The shell stays, to reap orphans.
"$@"

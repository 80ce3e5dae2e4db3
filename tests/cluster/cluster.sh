#!/usr/bin/env bash
# Runs COMMAND beside a one-node Kubernetes that has namespaces and cgroups of its own, and no way
# to any other machine. The cluster ends with COMMAND. Run it as root.
#
#   cluster.sh TOOLS DIR COMMAND...   TOOLS is from fetch.sh; DIR is empty, and takes its files
set -euo pipefail
tools=$1 dir=$2
shift 2

if [[ ! -d /sys/fs/cgroup/memory ]]; then
    echo "error: the test cluster needs cgroup v1, which this machine does not mount" >&2
    exit 1
fi

stop() {
    # Every other process is in the PID namespace that ends with this one's child.
    if [[ -n $(jobs -pr) ]]; then { kill -KILL "$!" && wait "$!"; } 2>/dev/null || true; fi
    while read -r _ group; do
        for _ in {1..300}; do
            if find "$group" -depth -type d -delete 2>/dev/null; then continue 2; fi
            sleep 0.2
        done
        echo "error: $group could not be removed" >&2
    done <"$dir/cgroups"
}
: >"$dir/cgroups"
trap stop EXIT
trap 'exit 130' INT TERM HUP

# Each group is below the caller's, whose limits therefore hold.
while IFS=: read -r _ hierarchy path; do
    hierarchy=${hierarchy#name=}
    group=/sys/fs/cgroup/${hierarchy:=unified}${path%/}/mecha-cluster-$$
    mkdir "$group"
    echo "$hierarchy $group" >>"$dir/cgroups"
    if [[ $hierarchy == cpuset ]]; then
        for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
    fi
    # Otherwise, on a busy machine, the whole node gets the time of one process.
    if [[ -e $group/cpu.shares ]]; then echo 16384 >"$group/cpu.shares"; fi
done </proc/self/cgroup

(
    while read -r _ group; do echo "$BASHPID" >"$group/cgroup.procs"; done <"$dir/cgroups"
    exec env --ignore-environment HOME="$dir" KUBECONFIG="$dir/super-admin.conf" \
        PATH="$tools/conda/bin:$tools/containerd/usr/bin:/usr/sbin:/sbin:$PATH" \
        setpriv --pdeathsig KILL \
        unshare --net --mount --pid --uts --ipc --cgroup --mount-proc --kill-child \
        "$(dirname "${BASH_SOURCE[0]}")/node.sh" "$tools" "$dir" "$@"
) &
wait "$!"

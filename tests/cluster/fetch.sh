#!/usr/bin/env bash
# Fetches what the test cluster is made of into DIR, once. Nothing is installed on the machine.
#
#   fetch.sh DIR
set -euo pipefail
umask 022
mkdir -p "$1"
cd "$1"

# Puts PACKAGES of a Debian RELEASE, with what they depend on, into NAME. Without a VARIANT of
# mmdebstrap's, they are only unpacked.
from_debian() {
    local name=$1 release=$2 packages=$3 variant=${4:-extract} mirror
    [[ ! -d $name ]] || return 0
    echo "Fetching $packages" >&2
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    rm -rf --one-file-system "$name.part"
    mmdebstrap --quiet --variant="$variant" --include="$packages" "$release" "$name.part" \
        "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main"
    mv "$name.part" "$name"
}

# Debian 12's containerd is too old for this Kubernetes, and its HAProxy has no `hash-key`.
from_debian containerd trixie containerd
from_debian cni bookworm containernetworking-plugins
from_debian haproxy trixie haproxy,bash,coreutils,base-files
from_debian base bookworm apt apt
if [[ ! -x conda/bin/coredns ]]; then
    micromamba create --yes --quiet --prefix "$PWD/conda" --channel conda-forge \
        kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 runc=1.4.1 \
        kubernetes-helm=4.2 coredns=1.8
fi

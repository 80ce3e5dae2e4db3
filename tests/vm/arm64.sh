#!/usr/bin/env bash
# arm64.sh RELEASE DIR: puts Debian's arm64 kernel in DIR, and in DIR/root a system of BusyBox and
# the C library. The packages are only unpacked, so this machine runs no arm64 program.
set -euo pipefail
umask 022
release=$1 dir=$2
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
unpack() { mmdebstrap --quiet --variant=extract --arch=arm64 --include="$1" "$release" "$2" "$mirror"; }

unpack linux-image-cloud-arm64 "$dir/packages"
mv "$dir"/packages/boot/vmlinuz-* "$dir/kernel"
unpack busybox-static,libc6,libgcc-s1 "$dir/root"
# A test runner's cache is an overlay.
mv "$dir"/packages/lib/modules/*/kernel/fs/overlayfs/overlay.ko "$dir/root"
rm -rf "$dir/packages"

cd "$dir/root"
mkdir -p proc sys tmp home/dev usr/local/bin
echo 'dev:x:1000:1000::/home/dev:/bin/sh' >etc/passwd
echo 'dev:x:1000:' >etc/group
echo '127.0.0.1 localhost' >etc/hosts
# pivot_root does not work on the initramfs, so the system moves to a tmpfs.
cat >init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
if mkdir /new 2>/dev/null; then
    insmod /overlay.ko
    mount -t tmpfs -o mode=755 root /new
    cp -a /bin /lib /usr /etc /home /proc /sys /dev /tmp /init /guest.sh /new
    mkdir /new/new
    exec switch_root /new /init
fi
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ip link set lo up
chmod 1777 /tmp
chown dev:dev /home/dev
su - dev -c 'sh /guest.sh' </dev/null 2>&1 | cat
poweroff -f
END
chmod +x init

#!/usr/bin/env bash
# debian.sh RELEASE DIR: makes a kernel, an initrd and a disk in DIR. At boot the user "dev" is
# logged in, and runs /mnt/guest.sh from the directory that the host shares.
set -euo pipefail
umask 022
release=$1 dir=$2
root=$dir/root
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
packages=(
    linux-image-amd64 systemd-sysv udev dbus dbus-user-session libpam-systemd login passwd mount
    apparmor sudo zstd python3 nodejs perl git curl ca-certificates openssl iproute2 procps
)

# An initrd with only the disk's drivers is quick to make and to load.
# shellcheck disable=SC2016 # mmdebstrap passes the root as $1
mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io --include="${packages[*]}" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --essential-hook='cd "$1" &&
        mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools/modules.d &&
        echo MODULES=list >etc/initramfs-tools/conf.d/disk &&
        printf "%s\n" virtio_pci virtio_blk ext4 >usr/share/initramfs-tools/modules.d/disk' \
    "$release" "$root" "$mirror"

cd "$root"
chroot . useradd --create-home --shell /bin/bash dev
echo 'dev ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/dev
echo vm >etc/hostname
printf '%s\n' '127.0.0.1 localhost vm' '::1 localhost' >etc/hosts
echo 'nameserver 127.0.0.1' >etc/resolv.conf
echo 'share /mnt 9p trans=virtio,msize=512000 0 0' >etc/fstab
# A real login, so that pam_systemd starts the user's manager and bus.
mkdir etc/systemd/system/serial-getty@ttyS0.service.d
cat >etc/systemd/system/serial-getty@ttyS0.service.d/login.conf <<'END'
[Unit]
After=mnt.mount
[Service]
ExecStart=
ExecStart=/sbin/agetty --autologin dev %I dumb
END
echo 'bash /mnt/guest.sh </dev/null 2>&1 | cat; sudo poweroff --force' >home/dev/.profile

cp boot/vmlinuz-* "$dir/kernel"
cp boot/initrd.img-* "$dir/initrd"
cd "$dir"
mke2fs -q -t ext4 -d "$root" disk 4G
rm -rf "$root"

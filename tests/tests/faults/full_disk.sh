#!/bin/sh
# full_disk.sh ROOT blocks|inodes ROOM COMMAND...
#
# In a mount namespace of its own, this runs the command with ROOT/home and ROOT/workspace on a file
# system that has that much room left, and copies what becomes of them to ROOT/disk.
set -eu
root=$1 unit=$2 room=$3
shift 3
small=$root/small
mkdir -p "$small" "$root/disk"
mount -t tmpfs -o size=1g,nr_inodes=100k,huge=never none "$small" 2>/dev/null ||
    mount -t tmpfs -o size=1g,nr_inodes=100k none "$small"
for top in home workspace; do
    cp -a "$root/$top" "$small"
    mount --bind "$small/$top" "$root/$top"
done
case $unit in
    blocks) used=$(stat -f -c '%b - %f' "$small") ;;
    inodes) used=$(stat -f -c '%c - %d' "$small") ;;
esac
# shellcheck disable=SC2004 # it is an expression
mount -t tmpfs -o "remount,nr_$unit=$(($used + room))" none "$small"
cd "$root/workspace"
status=0
env -u PWD -u OLDPWD "$@" || status=$?
cp -a "$small/home" "$small/workspace" "$root/disk"
exit "$status"

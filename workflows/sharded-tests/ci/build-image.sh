#!/bin/sh
# Builds the twin's image without a network. It only has links into /usr, which the workflow mounts from this machine.
set -eu
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir "$root/usr" "$root/tmp"
for folder in bin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
tar -C "$root" --owner 0 --group 0 -c . | docker import - "${1:-sharded-tests:local}"

#!/bin/bash
# The first process of the emulated machine, which scripts/aarch64.sh starts. It runs one command and powers off.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LANG=C.UTF-8

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
hostname emulated

mount -t 9p -o trans=virtio job /job
# shellcheck source=/dev/null
source /job/places
mkdir -p "$PWD" "${deps:?}"
mount -t 9p -o trans=virtio,cache=loose,msize=512000 checkout "$PWD"
mount -t 9p -o trans=virtio,cache=loose,msize=512000 deps "$deps"
export PYTHONPATH=$deps/aarch64/test

(cd "$PWD" && bash /job/command) </dev/null 2>&1 | cat
echo "${PIPESTATUS[0]}" >/job/status
sync
python3 -c 'import ctypes; ctypes.CDLL(None).reboot(0x4321fedc)' # RB_POWER_OFF

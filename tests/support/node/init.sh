#!/usr/bin/env bash
# init.sh ADDRESS: process 1 of the node. It prepares the new namespaces, says so, and lives until
# its standard input closes. The kernel then ends everything on the node, however the tests ended.
set -euo pipefail

# The only address there is, and no route leads out.
ip link set lo up
ip address add "$1/32" dev lo
echo 1 >/proc/sys/net/ipv4/ip_forward

# Paths that the node's programs write to whatever they are told.
for folder in /run /var/log /var/lib/cni /var/lib/kubelet; do
  mkdir -p "$folder"
  mount -t tmpfs tmpfs "$folder"
done
# crun refuses a machine that has both versions of cgroups, and the node uses only the first there.
if mountpoint --quiet /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
mount --make-rshared /

# The kubelet sets these for the whole machine unless they already read as it likes.
shadow() {
  local copy=/run/sysctl-${1//\//.}
  echo "$2" >"$copy"
  if [[ -e /proc/sys/$1 ]]; then mount --bind "$copy" "/proc/sys/$1"; fi
}
shadow kernel/keys/root_maxbytes 25000000
shadow kernel/keys/root_maxkeys 1000000
shadow kernel/panic 10
shadow kernel/panic_on_oops 1
shadow vm/overcommit_memory 1
shadow vm/panic_on_oom 0

echo ready
# While it waits for cat, the shell also reaps the orphans that containerd leaves to process 1.
cat >/dev/null
exit

#!/bin/sh
# Trains on two "hosts": network namespaces, joined by a virtual cable and to nothing else.
# The arguments go to examples.distributed. It needs iproute2, and torchrun on the PATH.
set -eu

# In namespaces of its own, this needs no root, and all that it makes ends with it.
if [ "${1-}" != --inside ]; then
  exec unshare --user --map-root-user --net --mount --pid --fork --kill-child --mount-proc \
    sh "$0" --inside "$@"
fi
shift
mount -t tmpfs none /run  # Where `ip netns` keeps its names.

for host in 0 1; do ip netns add host$host; done
ip link add cable netns host0 type veth peer name cable netns host1
for host in 0 1; do
  ip -n host$host address add 10.0.0.$((host + 1))/24 dev cable
  ip -n host$host link set cable up
  ip -n host$host link set lo up
done

# On real hosts, this is the command to run on each.
train() {
  host=$1
  shift
  GLOO_SOCKET_IFNAME=cable ip netns exec "host$host" \
    torchrun --nnodes 2 --node-rank "$host" --master-addr 10.0.0.1 -m examples.distributed "$@"
}
train 1 "$@" &
train 0 "$@"
wait $!
echo "Bytes that host 0 sent: $(ip netns exec host0 cat /sys/class/net/cable/statistics/tx_bytes)"

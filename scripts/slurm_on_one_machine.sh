#!/usr/bin/env bash
# Run a SLURM controller and two nodes on this machine, until this script is ended. It needs Debian's slurm-wlm.
#
#     scripts/slurm_on_one_machine.sh /tmp/cluster &
#     export SLURM_CONF=/tmp/cluster/slurm.conf
#
# All its files are in that folder. It listens on loopback alone, and takes jobs only from this user. Each node claims
# more cores and memory than there are, and four GPUs that do not exist, so that scripts for real clusters are accepted.
set -euo pipefail
PATH=$PATH:/usr/sbin
mkdir -p -m 700 "$1"
folder=$(realpath "$1")
# A job's processes meet at its first node's name, which must resolve. So the node that SLURM fills first has the host's.
host=$(hostname -s)
read -r controller first second < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(own.getsockname()[1] for own in sockets))')

cat > "$folder/gres.conf" <<END
Name=gpu File=/dev/null,/dev/zero,/dev/random,/dev/urandom
END
cat > "$folder/slurm.conf" <<END
ClusterName=one-machine
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool-%n
SlurmctldPidFile=$folder/controller.pid
SlurmdPidFile=$folder/%n.pid
SlurmctldLogFile=$folder/controller.log
SlurmdLogFile=$folder/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=DEFAULT CPUs=32 RealMemory=262144 Gres=gpu:4
NodeName=$host NodeAddr=127.0.0.1 Port=$first Weight=1
NodeName=$host-second NodeAddr=127.0.0.1 Port=$second Weight=2
PartitionName=main Nodes=ALL Default=YES MaxTime=1-00:00:00 PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
END
export SLURM_CONF=$folder/slurm.conf

trap 'timeout 3 scancel --quiet --signal=KILL --full --user="$(id -u)" || true; kill $(jobs -pr)' EXIT
mungekey --create --force --keyfile="$folder/munge.key"
# --force lets the socket lie in a folder that is closed to other users.
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" 2> "$folder/munge.log" &
until [ -S "$folder/munge.socket" ]; do sleep 0.1; kill -0 $!; done
slurmctld -D -c 2> /dev/null &
slurmd -D -N "$host-second" 2> /dev/null &
slurmd -D -N "$host" 2> /dev/null &
wait -n

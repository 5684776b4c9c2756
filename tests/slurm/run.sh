#!/usr/bin/env bash
# Starts a one-node Slurm, runs tests/slurm against it, and stops it.
#
# It lives in its own mount, network and process namespaces. So it sees only loopback, hides a real
# /etc/slurm without touching it, and every daemon ends when this script does.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH="$PATH:/usr/sbin"

if [ "${1:-}" != --inside ]; then
    for program in slurmctld slurmd sbatch munged ip unshare; do
        command -v "$program" >/dev/null && [ "$(id -u)" = 0 ] || {
            echo "This needs root and: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
            exit 1
        }
    done
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    unshare --mount --net --pid --fork --kill-child --mount-proc tests/slurm/run.sh --inside "$state"
    exit
fi

state=$2
chmod 755 "$state"
mkdir "$state"/{etc,spool,controller}
mount --bind "$state/etc" /etc/slurm
ip link set lo up
# Without a second address, the resolver takes this machine to have no IPv4.
ip address add 127.0.0.2/8 dev lo

mungekey --create --keyfile="$state/munge.key"
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --log-file="$state/munge.log" --seed-file="$state/munge.seed"

node=$(hostname -s)
cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MinJobAge=3600
GresTypes=gpu
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=all Nodes=$node Default=YES State=UP
END
# A stand-in device is enough to see which jobs ask for a card.
echo "Name=gpu File=/dev/null" >/etc/slurm/gres.conf

slurmctld
slurmd
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ] && break
    sleep 1
done
sinfo --noheader --format=%t | grep -q idle || { tail "$state"/slurm*.log >&2; exit 1; }

EQUISURV_TEST_SLURM=1 .venv/bin/python -m pytest -q tests/slurm

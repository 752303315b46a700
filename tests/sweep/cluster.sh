#!/bin/sh
# One Slurm node on loopback, with its files in the folder $1. Run it as root under `unshare --net`.
# Further arguments are lines for slurm.conf; MaxSubmitJobs=N starts slurmdbd and its database, with that limit.
# It prints "ready", and ends its daemons when its standard input closes.
set -eu
cd "$1"
# A new namespace has no address; anywhere else, change nothing.
[ -z "$(ip -o address)" ]
ip link set lo up
# Names do not resolve on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

host=$(hostname -s)
mkdir state spool
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$1/munge.socket
StateSaveLocation=$1/state
SlurmdSpoolDir=$1/spool
SlurmctldPidFile=$1/slurmctld.pid
SlurmdPidFile=$1/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=8
PartitionName=main Nodes=$host Default=YES State=UP
END
export SLURM_CONF="$1/slurm.conf"
limit=$(printf '%s\n' "$@" | grep ^MaxSubmitJobs= || true)
(shift && printf '%s\n' "$@") | sed 's/^MaxSubmitJobs=.*/AccountingStorageEnforce=limits/' >>slurm.conf

daemons=
trap 'for daemon in $daemons; do kill "$daemon" && wait "$daemon" || true; done' EXIT
start() {
    "$@" >"$1.log" 2>&1 &
    daemons="$! $daemons"
}
await() {
    for _ in $(seq 900); do
        if "$@"; then return; fi
        sleep 0.1
    done
    cat ./*.log >&2
    exit 1
}
is_idle() { [ "$(sinfo --noheader --format=%t)" = idle ]; }

mungekey --create --keyfile munge.key
start munged --foreground --force --socket "$1/munge.socket" --key-file "$1/munge.key" \
    --pid-file "$1/munged.pid" --seed-file "$1/munged.seed"
await test -S munge.socket
if [ -n "$limit" ]; then
    cat >>slurm.conf <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$1/munge.socket
END
    (umask 077 && cat >slurmdbd.conf) <<END
DbdHost=$host
DbdAddr=127.0.0.1
SlurmUser=root
AuthInfo=socket=$1/munge.socket
PidFile=$1/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
END
    mariadb-install-db --no-defaults --user=root --datadir="$1/database" --skip-test-db \
        --innodb-log-file-size=8M --innodb-flush-method=nosync >install.log 2>&1
    start mariadbd --no-defaults --user=root --datadir="$1/database" --socket="$1/database.socket" \
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-log-file-size=8M --innodb-flush-method=nosync
    await test -S database.socket
    start slurmdbd -D
    await sacctmgr --immediate add cluster test >sacctmgr.log 2>&1
    sacctmgr --immediate modify user root set "$limit" >&2
fi
start slurmctld -D
start slurmd -D
await is_idle
echo ready
cat >/dev/null
scancel --partition=main

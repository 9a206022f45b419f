#!/usr/bin/env bash
# Trains on several nodes, and requeues itself until the run is finished. Submit it from the checkout,
# with the environment activated. What follows the script's name goes to tools/train.py:
#
#   sbatch --partition=PARTITION tools/train.sbatch configs/mcln_sparse.py --data STORE --out RUN
#
#SBATCH --job-name=mcln
#SBATCH --nodes=2
#SBATCH --gpus-per-node=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@600
set -u

export HF_HUB_OFFLINE=1
export FIRST_NODE=$SLURMD_NODENAME
TORCHRUN_PID_FILE=$(mktemp)
export TORCHRUN_PID_FILE
trap 'rm -f "$TORCHRUN_PID_FILE"' EXIT

# The time limit is near. SIGUSR1 would kill torchrun, so it goes past it to this node's workers,
# which make all the others save and exit with them.
out_of_time=false
trap 'out_of_time=true; pkill -USR1 -P "$(<"$TORCHRUN_PID_FILE")"' USR1
# Cancelled or preempted. Slurm tells the workers and requeues by itself: stay until they have saved.
trap : TERM

# Once one node has ended, --wait keeps the others from hanging on it.
srun --wait=60 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bash -c '[[ $SLURMD_NODENAME == "$FIRST_NODE" ]] && echo $$ >"$TORCHRUN_PID_FILE"; exec "$@"' bash \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${WORKERS_PER_NODE:-gpu}" \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
    --rdzv-endpoint="${RENDEZVOUS:-$(hostname):$((20000 + SLURM_JOB_ID % 10000))}" \
    tools/train.py "$@" &
step=$!

# A trapped signal ends `wait` early.
while kill -0 "$step" 2>/dev/null; do wait "$step"; done
wait "$step"
status=$?

# torchrun turns the workers' exit status into 1, so it is the signal that tells a pause from a failure.
if $out_of_time && ((status != 0)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"

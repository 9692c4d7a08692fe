#!/bin/sh
# Shows `allot top` on a simulated node with a full queue. The jobs are real processes, which only sleep.
set -eu

folder=$(mktemp -d)
export ALLOT_STATE_DIR="$folder/state" ALLOT_DATA_DIR="$folder/data" XDG_STATE_HOME="$folder"
unset CUDA_VISIBLE_DEVICES
trap 'simulate cancel --mine 2>/dev/null || true; rm -rf "$folder"' EXIT
trap exit HUP INT TERM
cd "$folder"

simulate() {
	command=$1
	shift
	allot "$command" --machine a100x4 "$@"
}

echo 'for epoch in $(seq "$1"); do echo "epoch $epoch"; sleep 1; done' >train.sh
{
	simulate drain 0 --reason 'fan replacement' --for 2h
	simulate submit --name finetune --timeout 1m -- sh train.sh 20
	simulate submit --name serve -m 12G --timeout 1m -- sh train.sh 25
	simulate submit --name evaluate --after finetune -- sh train.sh 8
	simulate submit --name pretrain -g 3 -- sh train.sh 10
	simulate map --detach --name grid -g 0.25 --preemptible -- sh train.sh 6 --seed {} ::: $(seq 40)
} >/dev/null 2>&1

printf '\nNext is "allot top" on a busy simulated node, for a minute or until you press q.\n'
sleep 3
timeout --foreground 60 allot top --machine a100x4 || true

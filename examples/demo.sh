#!/bin/sh
# A small sweep of real processes: on this machine's GPUs if it has any, and otherwise on a simulated node.
# Usage: demo.sh PATH-TO-ALLOT
set -eu
PATH=$(dirname "$1"):$PATH
examples=$(cd "$(dirname "$0")" && pwd)

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

machine=
if [ "$(allot ls --count 2>/dev/null)" = 0 ]; then
	machine='--machine a100x4'
	echo "This machine has no usable GPU, so the demo uses a simulated node. The jobs are real processes."
fi

for seed in 1 2 3 4 5 6; do
	echo "echo seed $seed on \$ALLOT_DEVICES; sleep 0.$((seed + 3))"
done >jobs.txt
cat >>jobs.txt <<'END'
#allot -g 0.5
echo half of $ALLOT_DEVICES; sleep 0.6
echo half of $ALLOT_DEVICES; sleep 0.6
END

# shellcheck disable=SC2086
{
	show allot ls $machine
	show cat jobs.txt
	show allot map $machine --wait 30s --log logs jobs.txt
	show cat logs/1.log logs/2.log
	show allot report logs
}

if [ -t 0 ] && [ -t 1 ]; then
	"$examples/busy.sh"
else
	printf '\nAt a terminal, the demo goes on to show "allot top" on a busy simulated node.\n'
fi

#!/bin/sh
# Usage: [ABX_PROVIDER=ID] hundred-tasks.sh [COUNT]
#
# Runs COUNT tasks at once, by default 100, each in a sandbox of its own, and checks every result.  Nothing here
# depends on the provider.
set -eu
count=${1:-100}
results=$(mktemp -d)
trap 'rm -r "$results"' EXIT

# Input goes in, and a file comes back.  Two tasks that shared a sandbox would both add to that file.
task() {
	mkdir "$results/$1"
	cd "$results/$1"
	echo "$1" | abx run --download square -- sh -c "read n; echo \$((n * n)) >>square"
}

for n in $(seq "$count"); do
	task "$n" &
done
wait

right=0
for n in $(seq "$count"); do
	[ "$(cat "$results/$n/square")" != $((n * n)) ] || right=$((right + 1))
done
echo "$right of $count tasks gave the right result"
[ "$right" = "$count" ]

#!/bin/sh
# Runs in the sandbox; job.c says why.  Its first argument is the verb.
# shellcheck disable=SC2030,SC2031

unset ABX_JOB

# show MARKER: pass stdin on, each line behind the marker.  After a moment a timer writes the stop word into the same
# pipe, so no byte is lost at the cut.  The timer then holds the pipe for the next reader, and its pid follows the word.
show() {
	exec 5<&0 >&3 3>&- 4>&-
	PATH=/usr/bin:/bin:$PATH LC_ALL=C
	(
		exec >/dev/null
		sleep 0.2
		echo "$abx_stop" >/proc/self/fd/5
		exec sleep 60
	) &
	while IFS= read -r line; do
		case $line in
		*"$abx_stop") printf '%b%s%s\n' "$1" "$line" $! && exit ;;
		*) printf '%b%s\n' "$1" "$line" ;;
		esac
	done
	kill $!
}

# begin STOP_WORD PROGRAM ARGUMENT...  The second setsid forks, so the job outlives this shell and its group.
begin() {
	abx_stop=$1 abx_setsid=$(PATH=/usr/bin:/bin:$PATH && command -v setsid || echo setsid)
	shift
	exec 3>&1 2>/dev/null </dev/null
	{ "$abx_setsid" "$abx_setsid" "$@" 2>&4 3>&- 4>&- | show '\01'; } 4>&1 | show '\02'
}

# Each of the rest takes the holders of stdout and stderr; 0 is a stream that has ended.
drop() {
	for holder; do
		[ ! -p "/proc/$holder/fd/5" ] || kill "$holder"
	done
}

relay() (
	PATH=/usr/bin:/bin:$PATH
	exec <"/proc/$1/fd/5" 3>&- 4>&- && drop "$1" && exec dd bs=65536
)

# The streams go to the descriptors 3 and 4.
resume() {
	relay "$1" >&3 &
	relay "$2" >&4
	wait
}

"$@"

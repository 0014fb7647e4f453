#!/bin/sh
# Runs in the sandbox; wrapper.h says why.  Its own processes have ABX_WRAPPER=ID, and the command's ABX_COMMAND=ID.

# With -F, BusyBox would stop at the first NUL.
marked() {
	grep -l "$1=$abx_id" /proc/[0-9]*/environ | cut -d/ -f3
}

children() {
	grep -lE "^PPid:.($(IFS='|' && echo "$*"))\$" /proc/[0-9]*/status | cut -d/ -f3
}

# without "PID..." PID...
without() {
	known=" $1 "
	shift
	for pid; do
		case $known in *[!0-9]"$pid"[!0-9]*) ;; *) echo "$pid" ;; esac
	done
}

# shellcheck disable=SC2046,SC2086
own_process() {
	below=$(children $(marked ABX_WRAPPER))
	without "$(marked ABX_WRAPPER)" $below
}

# What is stopped cannot fork, so the search ends.
# shellcheck disable=SC2046,SC2086
kill_tree() {
	tree=
	found=$(own_process && marked ABX_COMMAND)
	while [ -n "$found" ]; do
		kill -STOP $found
		tree="$tree $found"
		found=$(without "$tree" $(children $found && marked ABX_COMMAND))
	done
	kill -KILL $tree
}

watchdog() {
	PATH=/usr/bin:/bin:$PATH
	trap 'kill -KILL $!; exit' TERM
	sleep "$1" &
	wait $! || exit
	trap '' TERM
	kill_tree
	exit 124
}

# Sets abx_oom_kills, from either version of cgroups.
count_oom_kills() {
	for abx_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
		[ ! -r $abx_file ] || while read -r abx_key abx_count; do
			[ "$abx_key" != oom_kill ] || abx_oom_kills=$abx_count
		done <$abx_file
	done
}

# run TIMEOUT KEEPS_STDIN [WORD...]: the command is the quoted words in ABX_WORDS, then these.
run() {
	abx_id=$ABX_WRAPPER abx_watchdog=
	exec 3>&2 2>/dev/null
	[ "$2" = true ] || exec </dev/null
	if [ "$1" != 0 ]; then
		(exec >/dev/null 3>&- && watchdog "$1") &
		abx_watchdog=$!
	fi
	shift 2
	trap : INT QUIT TERM USR1 USR2
	count_oom_kills
	abx_earlier_kills=$abx_oom_kills
	(
		eval "set -- $ABX_WORDS \"\$@\""
		[ -z "$ABX_ODD" ] || eval "set -- $(PATH=/usr/bin:/bin command -v env) -- $ABX_ODD \"\$@\""
		unset ABX_INPUT ABX_ODD ABX_PID ABX_SCRIPT ABX_WINDOW ABX_WORDS ABX_WRAPPER
		export ABX_COMMAND="$abx_id"
		exec "$@" 2>&3 3>&-
	)
	abx_status=$? abx_ending=E
	if [ -n "$abx_watchdog" ]; then
		kill "$abx_watchdog"
		wait "$abx_watchdog"
		[ $? != 124 ] || abx_ending=T
	fi
	[ $abx_status != 137 ] || count_oom_kills
	[ "$abx_oom_kills" = "$abx_earlier_kills" ] || echo 'abx: the sandbox ran out of memory' >&3
	printf '\301%s%s%03d' "$abx_id" $abx_ending $abx_status
	printf '\301%s%s%03d' "$abx_id" $abx_ending $abx_status >&3
	exit $abx_status
}

# signal ID NUMBER.  A command that has only just been started may not be there yet; one that has ended
# may have a wrapper still, which waits for room to write its mark.
signal() {
	abx_id=$1 tries=20 PATH=/usr/bin:/bin:$PATH
	exec 2>/dev/null
	until target=$(own_process) && [ -n "$target" ]; do
		[ -n "$(marked ABX_WRAPPER)" ] && [ $((tries -= 1)) != 0 ] || exit 3
	done
	# shellcheck disable=SC2086
	if [ "$2" = 9 ]; then kill_tree; else kill "-$2" $target; fi
	exit 0
}

running() {
	PATH=/usr/bin:/bin:$PATH
	cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n' | sed -n 's/^ABX_WRAPPER=//p'
}

"$@"

#!/bin/sh
# Reaches a running command by its pid, with shell_launch.sh and wrapper.sh after it.

# variable PID NAME
variable() {
	tr '\n\0' ' \n' <"/proc/$1/environ" | sed -n "s/^$2=//p"
} 2>/dev/null

# elevate_for PID VERB...: only root sees into another user's command.
elevate_for() {
	[ -e "/proc/$1" ] && [ ! -r "/proc/$1/environ" ] && [ "$(id -u)" != 0 ] && grep -q 'abx-[c]ommand' "/proc/$1/cmdline" ||
		return 0
	shift
	# shellcheck disable=SC2016
	exec sudo -n -E /bin/sh -c 'eval "$ABX_SCRIPT"' abx "$@"
}

# The pid is announced just before the wrapper takes its final form.
find_command() {
	elevate_for "$@"
	abx_id=$(variable "$1" ABX_WRAPPER)
	[ -n "$abx_id" ] || abx_id=$(variable "$1" ABX_WRAPPER)
	[ -n "$abx_id" ] || exit 3
}

# shellcheck disable=SC2013
list() {
	for pid in $(grep -ls 'abx-[c]ommand' /proc/[0-9]*/cmdline | cut -d/ -f3 | sort -n); do
		elevate_for "$pid" list
		[ "$(variable "$pid" ABX_PID)" != "$pid" ] || found="$found$pid $(variable "$pid" ABX_WORDS)
"
	done
	printf %s "$found"
}

# signal_pid PID NUMBER
signal_pid() {
	find_command "$1" signal_pid "$@"
	signal "$abx_id" "$2"
}

# feed PID CLOSES: the bytes are in ABX_DATA.
feed() {
	find_command "$1" feed "$@"
	holder=$(variable "$1" ABX_INPUT)
	# shellcheck disable=SC3013
	if [ -z "$holder" ] || [ ! "/proc/$holder/fd/1" -ef "/proc/$1/fd/0" ]; then
		echo "its stdin is closed" >&2
		exit 1
	fi
	printf %s "$ABX_DATA" | base64 -d >"/proc/$holder/fd/1" || exit 3
	[ "$2" != true ] || end_input "$holder" "/proc/$1/fd/0"
}

caught_up() {
	[ -z "$(variable "$1" ABX_WINDOW)" ] || kill "$1" || true
}

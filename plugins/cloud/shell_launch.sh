#!/bin/sh
# Starts a command in the sandbox, with wrapper.sh after it.  A command's pid is that of its wrapper.

# One read at a time, so that nothing is held back.  A background job may write on when nobody listens any more.
# A backend may make an event of each line, or mix the two streams' lines once they outgrow a buffer of 1 KiB.
armor() {
	PATH=/usr/bin:/bin:$PATH
	trap '' PIPE
	while abx_lines=$(dd bs=65536 count=1 | base64 -w 1000) && [ -n "$abx_lines" ]; do
		printf '%s\n' "$abx_lines" || exec cat >/dev/null
		[ -z "$ABX_WINDOW" ] || [ $((abx_unread += ${#abx_lines})) -lt "$ABX_WINDOW" ] || await_reader
	done
}

# The reader ends the sleeper when it has caught up.  If it does not, nobody waits for it again.
await_reader() {
	sleep 60 >/dev/null &
	echo "#wait $!"
	! wait $! || ABX_WINDOW=
	abx_unread=0
}

refuse() {
	printf '#status 1\n%s\n#end\n' "$1"
	exit
}

# A new shell, because /proc shows the variables that a process started with.
# shellcheck disable=SC2016
wrap() {
	export ABX_WRAPPER="$abx_id"
	abx_start='echo $$ && export ABX_PID=$$ && exec /bin/sh -c "eval \"\$ABX_SCRIPT\"" abx-command "$@"'
	[ -n "$abx_user" ] || exec /bin/sh -c "$abx_start" abx "$@"
	HOME=$(awk -F: -v user="$abx_user" '$1 == user { print $6 }' /etc/passwd)
	export HOME USER="$abx_user" LOGNAME="$abx_user"
	[ "$(id -u)" != 0 ] || exec su -m -s /bin/sh -c "$abx_start" -- "$abx_user" abx "$@"
	exec sudo -n -E -u "$abx_user" -- env PATH="$PATH" HOME="$HOME" /bin/sh -c "$abx_start" abx "$@"
}

# end_input HOLDER PIPE
# shellcheck disable=SC3013
end_input() {
	[ ! "/proc/$1/fd/1" -ef "$2" ] || kill "$1"
}

# A sleeper holds the pipe open between two feeds.
wrap_with_input() {
	{
		PATH=/usr/bin:/bin:$PATH sleep 2147483647 2>/dev/null &
		echo $!
	} | {
		read -r ABX_INPUT && export ABX_INPUT
		(exec 2>&5 5>&- && wrap "$@")
		end_input "$ABX_INPUT" /proc/self/fd/0
	}
}

# launch ID CWD USER run TIMEOUT KEEPS_STDIN [WORD...]
launch() {
	abx_id=$1 abx_user=$3
	echo '#begin' && echo '#begin' >&2
	exec 3>&1 4>&2 2>/dev/null </dev/null
	(PATH=/usr/bin:/bin:$PATH && command -v dd && command -v base64) >/dev/null || refuse "the image lacks dd or base64"
	case $2 in
	'') ;;
	/*) cd "$2" ;;
	'~' | '~'/*) cd "$HOME${2#?}" ;;
	*) cd "./$2" ;;
	esac || refuse "\"cwd\" is no directory that can be entered: $2"
	if [ -n "$3" ]; then
		abx_uid=$(id -u -- "$3") || refuse "the sandbox has no user $3"
		[ "$abx_uid" != "$(id -u)" ] || abx_user=
	fi
	shift 3
	{
		{
			exec 3>&- 4>&-
			[ "$3" = true ] || { exec 2>&5 5>&- && wrap "$@"; }
			wrap_with_input "$@"
		} | armor >&3 3>&- 4>&- 5>&-
	} 5>&1 | armor >&4 3>&- 4>&-
}

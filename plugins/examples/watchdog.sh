#!/bin/sh
# Usage: watchdog.sh ID, in the provider's data folder.
# Ends a sandbox on time even when no provider runs, as a real backend would.  It detaches itself.
if [ $# = 1 ]; then
	exec setsid -f sh "$0" "$1" detached </dev/null >/dev/null 2>&1
fi

while end=$(cat "sandboxes/$1/expires_at"); do
	if [ "$(date +%s)" -gt "$(date -d "$end" +%s)" ]; then
		grep -slzx "EXAMPLE_SANDBOX=$1" /proc/[0-9]*/environ | cut -d / -f 3 | xargs -r kill -9
		exec rm -rf "sandboxes/$1/root"
	fi
	sleep 1
done

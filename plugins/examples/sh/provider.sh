#!/bin/sh
# A provider to start from, in plain EPP/1, answering one call at a time.  It needs jq and GNU coreutils.
# A sandbox is a folder, and commands run on this machine with no isolation.
# shellcheck disable=SC2016 # the dollars in single quotes are jq's

# The working directory is the provider's data folder.  State lives there, since this process may be restarted.
sandboxes=$PWD/sandboxes
watchdog=$1
scratch=$PWD/scratch-$$
# An answer is one line of at most 8 MiB.
file_max=5000000
output_max=500000

# param FILTER: a value from the params of the request.
param() {
	jq -j ".params | $1" "$scratch/request"
}

# fail CODE MESSAGE [SDK_CODE]: end the call with an error.
fail() {
	jq -n --argjson code "$1" --arg message "$2" --arg sdk_code "${3-}" \
		'{$code, $message, data: {$sdk_code}}' >"$scratch/error"
	exit 1
}

# Kill each process that has $1 in its environment, which even a child in a new session inherits.
kill_marked() {
	grep -slzx "$1" /proc/[0-9]*/environ | cut -d / -f 3 | xargs -r kill -9 2>/dev/null || true
}

# Write the record on stdin, with the request's timeout.
save() {
	jq --argjson timeout "$(param .timeout)" '.expires_at = (now + $timeout | ceil | todate)' >"$folder/draft"
	mv "$folder/draft" "$folder/record.json"
	jq -r .expires_at "$folder/record.json" >"$folder/draft"
	mv "$folder/draft" "$folder/expires_at"
	cat "$folder/record.json"
}

# Set id and folder.
load() {
	id=$(param .sandbox_id)
	folder=$sandboxes/$id
	case $id in '' | *[!0-9]*) folder=/nonexistent ;; esac
	[ -e "$folder/record.json" ] || fail -32002 "the sandbox $id does not exist" E2009
	jq -e '(.expires_at | fromdate) > now' "$folder/record.json" >/dev/null ||
		fail -32002 "the sandbox $id expired" E2009
}

# The sandbox's folder is both its root and its working directory.
locate() {
	printf '%s/root%s' "$folder" "$(realpath -ms "/$(param "$1")")"
}

# Set path to something that exists.
find_path() {
	load
	path=$(locate "$1")
	[ -e "$path" ] || [ -L "$path" ] || fail -32002 "there is no $(param "$1")" E4001
}

# describe FIND_ARGUMENTS...: an array of entries.
describe() {
	find "$@" -printf '%y\0%s\0%f\0%P\0' | jq -Rs --arg shown "$(param .path)" '
		split("\u0000") as $f | [range(0; ($f | length) - 1; 4) as $i | {
			type: (if $f[$i] == "d" then "directory" else "file" end), size: ($f[$i + 1] | tonumber), name: $f[$i + 2],
			path: (if $f[$i + 3] == "" then $shown else ($shown | rtrimstr("/")) + "/" + $f[$i + 3] end)}]'
}

create() {
	limit=$(param '[("cpu", "memory", "disk", "gpu") as $name | select(.[$name]) | $name][0] // ""')
	[ -z "$limit" ] || fail -32003 "this provider cannot honour \"$limit\""
	[ "$(param .template)" = base ] || fail -32002 'the only template is "base"' E2001
	id=$(date +%s%N)$$
	folder=$sandboxes/$id
	mkdir -p "$folder/root"
	param "{sandbox_id: \"$id\", template, metadata, envs, created_at: (now | ceil | todate)}" | save
	sh "$watchdog" "$id"
}

# Output goes through files, so that a background job can neither hold the call open nor be cut off.
# shellcheck disable=SC2120 # it sets its own arguments
run_command() {
	[ -z "$(param .user)" ] || fail -32003 'this provider cannot honour "user"'
	find_path .cwd
	mark=EXAMPLE_RUN=$(date +%s%N)
	# @sh quotes each word, so the request's text stays text.
	eval "set -- $(jq -r --slurpfile record "$folder/record.json" '.params |
		[($record[0].envs + .env | to_entries[] | "\(.key)=\(.value)"), "/bin/sh", "-c", "exec \"$@\"", "sh", .cmd, .args[]]
		| @sh' "$scratch/request")"
	rm -f "$scratch/out" "$scratch/err" "$scratch/status"
	if ! timeout "$(param .timeout)" sh -c 'to=$1; shift; (exec "$@" >"$to/out" 2>"$to/err"); echo $? >"$to/status"' \
		sh "$scratch" setsid -w env -i -C "$path" "PATH=$PATH" "EXAMPLE_SANDBOX=$id" "$mark" "$@" 2>/dev/null; then
		kill_marked "$mark"
		fail -32000 "the command timed out" E3001
	fi
	for stream in out err; do
		head -c "$output_max" "$scratch/$stream" >"$scratch/$stream.kept"
		base64 -w 0 "$scratch/$stream.kept" >"$scratch/$stream.b64"
	done
	jq --arg cut "$(find "$scratch/out" "$scratch/err" -size "+${output_max}c")" \
		--rawfile stdout "$scratch/out.kept" --rawfile stdout_b64 "$scratch/out.b64" \
		--rawfile stderr "$scratch/err.kept" --rawfile stderr_b64 "$scratch/err.b64" \
		'{exit_code: ., $stdout, $stdout_b64, $stderr, $stderr_b64, truncated: ($cut != "")}' "$scratch/status"
}

write_file() {
	load
	path=$(locate .path)
	mkdir -p "${path%/*}"
	param .content_b64 | base64 -d >"$scratch/draft"
	[ ! -e "$path" ] || chmod --reference "$path" "$scratch/draft"
	mv -T "$scratch/draft" "$path"
}

handshake() {
	jq -n '["sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "sandbox.timeout", "exec.run",
		"files.read", "files.write", "files.list", "files.stat", "files.remove", "files.move"] as $operations |
		{protocol: "epp/1", operation_contract_version: 1, operations: {cli: $operations, python: $operations},
		workflow_inputs: ["managed"], startup_modes: ["exec", "none"]}'
}

# Print the result, if there is one.
handle() {
	case $1 in
	initialize) handshake ;;
	shutdown) ;;
	sandbox.create) create ;;
	sandbox.get) load && cat "$folder/record.json" ;;
	sandbox.list)
		find "$sandboxes" -maxdepth 2 -name record.json -exec cat {} + |
			jq -s '{sandboxes: map(select((.expires_at | fromdate) > now)) | sort_by(.sandbox_id)}'
		;;
	sandbox.kill)
		id=$(param .sandbox_id)
		case $id in '' | *[!0-9]*) return ;; esac
		kill_marked "EXAMPLE_SANDBOX=$id"
		rm -rf "${sandboxes:?}/$id"
		;;
	sandbox.set_timeout) load && save <"$folder/record.json" ;;
	exec.run) run_command ;;
	files.read)
		find_path .path
		[ "$(wc -c <"$path")" -le "$file_max" ] || fail -32006 "the file is too large for plain EPP/1"
		base64 -w 0 "$path" >"$scratch/content"
		jq -Rs '{content_b64: .}' "$scratch/content"
		;;
	files.write) write_file ;;
	files.stat) find_path .path && describe "$path" -maxdepth 0 | jq '.[0]' ;;
	files.list) find_path .path && describe "$path" -mindepth 1 -maxdepth 1 | jq '{entries: .}' ;;
	files.mkdir) load && mkdir -p "$(locate .path)" ;;
	files.move) find_path .source && mv -T "$path" "$(locate .destination)" ;;
	files.remove) find_path .path && rm -rf "$path" ;;
	*) fail -32601 "unknown method" ;;
	esac
}

command -v jq >/dev/null || { echo "this provider needs jq" >&2 && exit 1; }
mkdir -p "$sandboxes" "$scratch"
trap 'rm -rf "$scratch"' EXIT
while IFS= read -r line; do
	printf '%s\n' "$line" >"$scratch/request"
	header=$(jq -r '"\(.id) \(.method)"' "$scratch/request")
	call_id=${header%% *}
	[ "$call_id" != null ] || continue

	# Each call runs in a subshell, which any failing command ends.
	: >"$scratch/error"
	(set -e && handle "${header#* }") </dev/null >"$scratch/result" 2>"$scratch/stderr"
	jq -cn --argjson id "$call_id" --argjson status $? --rawfile stderr "$scratch/stderr" \
		--slurpfile result "$scratch/result" --slurpfile error "$scratch/error" '{jsonrpc: "2.0", $id} +
		if $status == 0 then {result: ($result[0] // {})} else {error: ($error[0] // {code: -32000, message: $stderr})} end'
done

#!/bin/sh
# Runs in the sandbox.  Its first argument is the verb.

export LC_ALL=C PATH="/usr/bin:/bin:$PATH"

bad_path() {
	echo "$1" >&2
	exit 3
}

# Sets path.  A leading ~ is the home folder.
resolve() {
	case $1 in
	/*) path=$1 ;;
	'~' | '~'/*) path=$HOME${1#?} ;;
	*) path=${PWD%/}/$1 ;;
	esac
}

need_folder() {
	resolve "$1"
	stat -L "$path" >/dev/null || exit
	[ -d "$path" ] || bad_path "it is not a directory"
	{ [ -r "$path" ] && [ -x "$path" ]; } || { echo "Permission denied" >&2 && exit 1; }
}

# An entry is "MODE SIZE MTIME OWNER:GROUP:PATH//" and a line end.
# A symlink's has "@TARGET", a line end and a NUL in front.
format='%f %s %Y %U:%G:%n//'
# shellcheck disable=SC2016
links='for link; do
	printf @ && readlink "$link" && printf "\\0" && { stat -L -c "$0" "$link" 2>/dev/null || stat -c "$0" "$link"; }
done'

describe() {
	resolve "$1"
	while case $path in ?*/ | ?*/.) ;; *) false ;; esac do path=${path%/*}; done
	[ ! -L "$path" ] || exec /bin/sh -c "$links" "$format" "$path"
	exec stat -c "$format" "${path:-/}"
}

# walk PATH DEPTH: the folder and a NUL, then its entries.  What vanishes meanwhile or cannot be entered is left out.
# In parentheses, BusyBox's find would never run the last batch of an -exec.
walk() {
	need_folder "$1"
	cd "$path" && printf '%s\0' "${PWD%/}" || exit
	said=$(find . -mindepth 1 -maxdepth "$2" -type l -exec /bin/sh -c "$links" "$format" {} + \
		-o -exec stat -c "$format" {} + 2>&1 >&5) || ! printf '%s\n' "$said" | grep -vE 'No such file|denied' >&2
} 5>&1

# fetch PATH LIMIT: "SIZE PATH" and a NUL, then the content if it is within the limit.
fetch() {
	resolve "$1"
	size=$(stat -L -c %s "$path") || exit
	[ -f "$path" ] || bad_path "it is not a regular file"
	[ -r "$path" ] || { echo "Permission denied" >&2 && exit 1; }
	printf '%s %s\0' "$size" "$path"
	[ "$size" -gt "$2" ] || exec cat "$path"
}

make_folder() {
	resolve "$1"
	[ -d "$path" ] || mkdir -p "$path"
}

# move SOURCE DESTINATION
move() {
	resolve "$1" && source=$path
	stat "$source" >/dev/null && resolve "${2%/}" && make_folder "${path%/*}/" && resolve "$2" || exit
	exec mv -f -T "$source" "$path"
}

remove() {
	resolve "$1"
	exec rm -rf "${path%/}"
}

pack() {
	need_folder "$1"
	exec tar -cf - -C "$path" .
}

# prepare DRAFT: make its folder, and tell its path.
prepare() {
	resolve "$1" && draft=$path
	make_folder "${draft%/*}/" && (umask 77 && mkdir "$draft.parts") && printf %s "$draft"
}

# receive DRAFT: make it of stdin.
receive() {
	make_folder "${1%/*}/" && exec dd status=none bs=65536 of="$1"
}

discard() {
	resolve "$1"
	rm -rf "$path" "$path.parts"
}

# assemble VERB DRAFT...: make the draft of its parts, or else of ABX_DATA, and have the verb use it.
assemble() {
	verb=$1
	resolve "$2" && draft=$path
	shift 2
	if [ "${ABX_DATA+set}" ]; then
		make_folder "${draft%/*}/" && printf %s "$ABX_DATA" | base64 -d | dd status=none of="$draft"
	else
		(for part in "$draft.parts"/*; do cat "$part" && rm "$part" || exit; done) >"$draft" && rmdir "$draft.parts"
	fi && ("$verb" "$draft" "$@") && exit
	status=$?
	discard "$draft" 2>/dev/null
	exit $status
}

# commit DRAFT NAME MODE.  As open(2) would, this goes through a symlink and keeps an old file's mode.
commit() {
	target=${1%/*}/$2 mode=$3
	[ ! -L "$target" ] || target=$(readlink -f "$target") || exit 3
	if [ -f "$target" ]; then
		mode=${mode:-$(stat -c %a "$target")}
	elif [ -e "$target" ]; then
		bad_path "$target is not a regular file"
	fi
	[ -z "$mode" ] || chmod "$mode" "$1" || exit
	exec mv -f "$1" "$target"
}

unpack() {
	exec <"$1" && rm "$1" && exec tar -xpof - -C "${1%/*}/"
}

"$@"

#!/bin/bash
# The bash kernel.  kernel.h describes what it reads and writes.  It shares one shell with the user's code, hence
# the prefix on its names, and "builtin" before each command that the code might define as a function.

unset ABX_KERNEL
# Descriptors 3 to 9 are for the user's code.
exec 253<&3 3<&-

# Read a request into __abx_out, __abx_err, __abx_code and __abx_assignments.
__abx_receive() {
	builtin local LC_ALL=C IFS=' ' TMOUT=0 __abx_sizes __abx_size __abx_field __abx_name=''
	builtin read -r -u 253 __abx_out __abx_err __abx_size __abx_sizes || builtin return
	__abx_code='' __abx_assignments=''
	((__abx_size == 0)) || builtin read -r -u 253 -N "$__abx_size" __abx_code
	for __abx_size in $__abx_sizes; do
		__abx_field=''
		((__abx_size == 0)) || builtin read -r -u 253 -N "$__abx_size" __abx_field
		if [[ -z $__abx_name ]]; then
			__abx_name=$__abx_field
			builtin continue
		elif [[ $__abx_name == [!0-9]* && $__abx_name != *[!A-Za-z0-9_]* ]]; then
			__abx_assignments+="$__abx_name=${__abx_field@Q} "
		else
			__abx_code="builtin echo abx: bash cannot set the variable ${__abx_name@Q} >&2; builtin return 2"
		fi
		__abx_name=''
	done
}

# Answer for the last run, or say that the kernel is ready; then wait for the next.
__abx_next() {
	builtin local __abx_status=$?
	builtin trap '' INT
	if [[ -n $__abx_options ]]; then
		builtin trap - DEBUG
		builtin set +T "-$__abx_options"
		__abx_options=''
	fi
	builtin printf '{"exit_code":%d}\n' "$__abx_status" >&253
	__abx_receive || builtin return
	# Tracing is for the user's code, and not for the commands that lead to it.
	if [[ $- == *x* ]]; then
		builtin set +x
		__abx_code="builtin set -x; $__abx_code"
	fi
	builtin trap '{ __abx_interrupt; } 2>/dev/null' INT
}

# A trap can leave only the innermost function, so from now on every command of the code is a return.
__abx_interrupt() {
	__abx_options=h${-//[!eT]/}
	builtin set +e -T
	builtin trap '[[ ${FUNCNAME[0]-__abx_} == __abx_* && ${BASH_SOURCE[0]-} != /dev/fd/252 ]] || builtin return 130' DEBUG
}

__abx_options=''
BASH_ARGV0=/dev/fd/252 # a script that compares $0 with BASH_SOURCE should find that it is the main one
while { __abx_next; } 2>/dev/null; do
	command exec >"$__abx_out" 2>"$__abx_err"
	# Outside any function, so that "declare" makes globals; the inner loop catches a stray "break".
	# shellcheck disable=SC2043
	for _ in once; do
		builtin eval "$__abx_assignments builtin source /dev/fd/252" '252<<<"$__abx_code" 253<&-'
	done
done

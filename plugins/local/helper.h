/*
 * A program of the host that works on a sandbox's network.  It runs as the sandbox's user, with rights over the
 * sandbox's namespaces and none over the host's, out of the sandbox's sight.  It dies with the keeper.
 */
#pragma once

#include "epp/error.h"

struct helper_place {
	int user_namespace, net_namespace;
	uid_t user;
	char *path; /* where to look for programs */
};

struct helper_task {
	const char *const *argv;
	const char *package;  /* that has the program */
	int input;            /* its stdin */
	bool joins_network;   /* otherwise it stays in the host's, and must be able to open /dev/net/tun */
	int (*prepare)(void); /* if any, runs just before it, in its place; -1 with errno set on failure */
};

/* Starts as { 0 }. */
struct helper {
	pid_t pid;
	int output, errors;
	char name[16];
	const char *package;
};

#define auto_helper __attribute__((cleanup(helper_stop)))

int helper_start(
    struct helper *helper, const struct helper_place *place, const struct helper_task *task, struct abx_error *err);

/* Wait until it writes to stdout and return 1, or until it ends well and return 0. */
int helper_await(struct helper *helper, struct abx_error *err);

/* Kill it, if it runs, and wait for its end. */
void helper_stop(struct helper *helper);

/*
 * Starting a keeper, whose stdin is the link.  Where abx-nursery listens in the data folder, that starts it, so that
 * the sandbox lives in the nursery's service and not the engine's.  Failures are -1 with errno set.
 */
#pragma once

#define NURSERY_SOCKET "nursery"

/* The link to a new keeper.  The caller must ignore SIGCHLD. */
int nursery_order(const char *data_dir);

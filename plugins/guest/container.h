/*
 * "abx-guest main SECONDS": the guest as the main process of a container that is made from any image.  It needs no
 * file of the image and writes none.  There is no keeper, so the guest itself ends the container: with the status
 * CONTAINER_EXPIRED_STATUS once its timeout has passed, and with 0 on a SIGTERM from outside.
 *
 * The provider reaches it by running "abx-guest bridge" in the container, as with `docker exec`, and first calls
 * "configure" (setup.h).  Only such a process is admitted, so keep the guest's file where the workload cannot replace
 * it.
 */
#pragma once

#include "plugins/guest/job.h"

#define CONTAINER_EXPIRED_STATUS 124

/* Start the clock, and return the listening socket.  A failure ends the process. */
int container_start(const char *seconds);

/* A non-blocking connection to that socket, or -1 with errno set. */
int container_connect(void);

/* Whether the process at the other end of a connection was started from outside the container. */
bool container_admits(int fd);

/*
 * "sandbox.get", "sandbox.set_timeout" {timeout}, "sandbox.pause" and "sandbox.resume" all answer {status,
 * remaining_ms}. A pause stops every process but the guest, whose clock thus runs on.
 */
job_fn container_get, container_set_timeout, container_pause, container_resume;

bool container_is_paused(void);

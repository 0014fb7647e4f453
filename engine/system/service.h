/*
 * Running as a systemd service.  Its protocols are spoken directly, since loading libsystemd would slow every start
 * and its journal call blocks.  Variables that were meant for a parent process are ignored.
 */
#pragma once

#include "epp/error.h"

bool service_is_managed(void);

/* The descriptor that a socket unit has passed, or -1. */
int service_listener(void);

/* The path of the service's credential "token", newly allocated, or NULL. */
char *service_token_file(void);

/* A non-blocking socket to the journal if that is where stderr goes, or -1. */
int service_journal(void);

/* Say that the engine serves, and from then on that its loop turns. */
void service_ready(void);
void service_stopping(void);

/* Logging in to a sandbox's server.  The tether's place is the sandbox's id. */
#pragma once

#include "plugins/ssh/remote.h"

/* The tether's transport.  It keeps only the options that concern the server, so no tether gets the token. */
int shell_configure(json_object *config, const char *data_dir, struct abx_error *err);
int shell_open(const char *id, struct stream *stream, struct abx_error *err);

/* Run a command as the server's root, outside the sandbox. */
int shell_run(const char *id, const char *command, int cancel_fd, struct abx_error *err);

/* Whether abx's programs run on an architecture, as Hetzner names it. */
int shell_check_architecture(const char *architecture, const char *what, struct abx_error *err);

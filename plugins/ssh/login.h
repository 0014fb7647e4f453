/* One ssh session that copies local's programs to a machine, if it lacks them, and then becomes their outpost. */
#pragma once

#include "epp/js.h"
#include "plugins/guest/stream.h"
#include "plugins/ssh/openssh.h"

struct login {
	struct destination to;
	const char *programs; /* as for programs_load */
	const char *folder;   /* over there; a relative one starts at the user's home */
	bool folder_is_own;   /* false if other machines may mount it too */
	const char *config;   /* local's, as JSON */
};

/* For a tether's transport. */
int login_open(const struct login *login, struct stream *stream, struct abx_error *err);

/* For configure(): an option that names a file on this machine, with a leading ~/ expanded.  It stays NULL if unset. */
int login_read_path(json_object *config, const char *option, char **ret_path, struct abx_error *err);

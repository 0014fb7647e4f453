/* What the cases run on: a temporary abx home with the provider linked into it, and an engine of its own. */
#pragma once

#include "cli/connection.h"

extern struct rig {
	char *root;                /* the provider's folder */
	json_object *tree;         /* its manifest, as written */
	struct manifest *manifest; /* NULL if that is refused, and then there is no connection either */
	struct abx_error refusal;

	struct connection connection;
	uint64_t capabilities;
	json_object *settings; /* the connection, as the engine gets it */
	json_object *secrets;  /* strings that are never shown */
	char *home;
	int patience_s;
} rig;

/* target is a provider's id or folder.  From here on the temporary home is the abx home.  Close it on failure too. */
int rig_open(const char *target, json_object *options, struct abx_error *err);
void rig_close(bool keep_home);

/* Whether the manifest declares all of these, or its host adds them. */
bool rig_has(uint64_t capabilities);

/* The X-Abx-Connection line for other settings, newly allocated. */
char *rig_header(json_object *settings);

/* 0 if no engine runs. */
pid_t rig_engine(void);

/* Returns once it has gone.  The next request starts another. */
void rig_stop_engine(void);

/* The whole lines that the engine has logged since the last call. */
json_object *rig_new_log(void);

/*
 * What the docker provider keeps in its data folder:
 *
 *     owner            a random name for this abx home, in a label of all that it makes
 *     sandboxes/ID     {version, started_ms, expires_ms, paused}: a label cannot change, and goes when its container
 * does
 *
 * The guest enforces the deadline.  The note spares a listing from asking each guest, and says why a sandbox has gone.
 */
#pragma once

#include "epp/js.h"

#define STATE_ID_LENGTH 20
#define LABEL_OWNER "abx.owner"

struct note {
	int64_t started_ms, expires_ms; /* 0 if there is no note */
	bool paused;
};

int state_configure(const char *data_dir, struct abx_error *err);

const char *state_owner(void);
const char *state_owner_label(void); /* as KEY=VALUE */
bool state_owns(json_object *labels);

bool state_id_valid(const char *id);
struct note state_read(const char *id);
int state_write(const char *id, struct note note, struct abx_error *err);
void state_forget(const char *id);

/* Forget the sandboxes that ended over a day ago. */
void state_sweep(void);

/* Fill err for a sandbox that is not there. */
int state_not_found(const char *id, struct abx_error *err);

/* Writing to providers/ in the abx home.  Errors are ABX_INSTALL unless noted. */
#pragma once

#include "epp/js.h"

/* Whether every abx tool, the SDKs too, ignores what the store holds under this id. */
bool store_is_reserved(const char *id);

/* Whether a provider may be installed under this id; ABX_CONFLICT if it is taken, ABX_MANIFEST if it is reserved. */
int store_check_id(const char *id, bool replace, struct abx_error *err);

/* A folder in which a provider is put together.  If abx is killed, the next change to the store deletes it. */
struct stage {
	char *path;
	char *tree; /* the folder in it that becomes the provider's */

	char name[16];
	int lock;
	bool holds_data;
};

#define auto_stage __attribute__((cleanup(stage_release)))
#define STAGE_NONE ((struct stage){ .lock = -1 })

int stage_open(struct stage *stage, struct abx_error *err);
void stage_release(struct stage *stage);

typedef int store_check_fn(const char *id, struct abx_error *err);

/* Put the stage's tree in place in one step, keeping data/.  If check, which may be NULL, then fails, undo that. */
int store_install(struct stage *stage, const char *id, bool replace, store_check_fn *check, struct abx_error *err);

int store_remove(const char *id, bool with_data, struct abx_error *err);

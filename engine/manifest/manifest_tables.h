/* The readers of a manifest's tables that live outside manifest.c.  Each may rely on the tables before it. */
#pragma once

#include "engine/manifest/section.h"

/* How it runs: manifest_runtime.c. */
int manifest_read_runtime(struct section *section, struct abx_error *err);
int manifest_read_compat(struct section *section, struct abx_error *err);
int manifest_read_endpoint(struct section *section, struct abx_error *err);

/* What it is given: manifest_settings.c. */
int manifest_read_security(struct section *section, struct abx_error *err);
int manifest_read_core(struct section *section, struct abx_error *err);
int manifest_read_config(struct section *section, struct abx_error *err);
int manifest_read_auth(struct section *section, struct abx_error *err);

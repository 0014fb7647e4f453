/* config.toml and .env in the abx home.  An edit is atomic, waits for any other, and keeps the rest of the file. */
#pragma once

#include "engine/manifest/manifest.h"

#define SETTINGS_CONFIG "config.toml"
#define SETTINGS_SECRETS ".env"

/* A settings file's text, without a byte order mark; "" if there is no such file.  Errors are ABX_CONFIG. */
char *settings_read(const char *path, struct abx_error *err);
json_object *settings_read_config(struct abx_error *err);

/* ABX_<PROVIDER>_<KEY>, or ABX_<KEY> without a provider; newly allocated. */
char *settings_variable(const char *provider, const char *key);

/* path is like "providers.demo.region".  A NULL value removes. */
int settings_put_config(const char *path, json_object *value, struct abx_error *err);
int settings_put_variable(const char *name, const char *value, struct abx_error *err);

/* Set [core] provider, or unset it with NULL. */
int settings_set_default_provider(const char *id, struct abx_error *err);

/* Unset it if it is id.  Returns 1 if it was, and 0 if not. */
int settings_reset_default_provider(const char *id, struct abx_error *err);

/* ABX_CONFLICT if one of its variables is also a core key's or another provider's, as with ids "a" and "a-b". */
int settings_check_variables(const struct manifest *manifest, struct abx_error *err);

/*
 * Remove that provider's settings and no other's.  Call this while it is still installed: only its manifest tells
 * its variables from those of an absent provider whose id starts with its own.
 */
int settings_forget_provider(const char *id, struct abx_error *err);

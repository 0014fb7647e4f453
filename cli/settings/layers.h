/* Where a setting's value comes from, and what a ./.env may decide.  See doc/configuration.md. */
#pragma once

#include "engine/store/catalog.h"

#define TRUST_KEY "trusted_projects"

enum layer { LAYER_NONE, LAYER_OPTION, LAYER_ENVIRONMENT, LAYER_PROJECT, LAYER_SECRETS, LAYER_CONFIG };

/* A key that is no provider's own. */
struct core_key {
	struct config_field field;
	const char *table;  /* in config.toml */
	const char *member; /* of a connection, if a provider can inherit it */
	bool for_sdks;      /* abx only stores it */
};

/* Ended by one without a key. */
extern const struct core_key core_keys[];

const struct core_key *core_key_find(const char *key);

struct setting {
	const struct config_field *field;
	const char *provider;        /* NULL for a core key as such */
	const struct core_key *core; /* NULL for a provider's field */

	json_object *value; /* NULL if no layer has one; the default is not filled in */
	enum layer layer;
	char *origin; /* the variable, or the file and the place in it */
	const char *fault;
};

#define auto_setting __attribute__((cleanup(setting_release)))

void setting_release(struct setting *setting);

/* Where it is kept in config.toml, newly allocated. */
char *setting_path(const struct setting *setting);

/* Where the SDKs keep it instead, or NULL: a variable in .env, and a newly allocated path in config.toml. */
const char *setting_sdk_variable(const struct setting *setting);
char *setting_sdk_path(const struct setting *setting);

/* Fill a zeroed setting.  A bad value or a broken file is ABX_CONFIG, and names its place. */
int setting_resolve_core(struct setting *setting, const char *key, struct abx_error *err);

/* All settings of a provider: its fields, then the core keys that it inherits. */
struct profile {
	struct setting *items;
	size_t count;
};

#define auto_profile __attribute__((cleanup(profile_release)))

void profile_release(struct profile *profile);

/* Fill a zeroed profile, without values or with them.  options are as from --opt. */
void profile_list(struct profile *profile, const struct plugin *plugin);
int profile_resolve(struct profile *profile, const struct plugin *plugin, json_object *options, struct abx_error *err);

/* ABX_CONFIG if the provider has no such setting. */
struct setting *profile_find(const struct profile *profile, const char *key, struct abx_error *err);

/* The files are read once.  Have them read again. */
void layers_forget(void);

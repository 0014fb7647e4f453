/* abx-provider.toml: what a provider is, how it runs, and what it can do and be given. */
#pragma once

#include "epp/protocol.h"

#define MANIFEST_NAME "abx-provider.toml"

/* A table under [config.fields]. */
struct config_field {
	const char *key, *type;
	bool required, secret, credential;
	json_object *fallback; /* its default */
	json_object *choices, *env;
};

/* All but entry and warnings is lent from tree.  A list that the file lacks is NULL, which reads as empty. */
struct manifest {
	json_object *tree;
	const char *id, *name, *version, *kind;
	json_object *command; /* of the kind exec: the one for this machine */
	char *entry;          /* of the kind node */
	int64_t startup_timeout_ms, call_timeout_ms;
	uint64_t capabilities;   /* what it declares */
	uint64_t possible;       /* and what the handshake of its host may add, if it has one */
	json_object *operations; /* NULL in the plain dialect */
	json_object *env_passthrough, *inherit, *auth_any_of;
	json_object *descriptors; /* of its management commands, by id */
	struct config_field *fields;
	size_t field_count;
	struct strv warnings; /* about what was skipped, each with its file and line */
};

#define auto_manifest __attribute__((cleanup(manifest_release)))

/* Read and check the manifest in a provider's folder.  The error is ABX_MANIFEST or ABX_VERSION. */
struct manifest *manifest_load(const char *root, struct abx_error *err);
void manifest_free(struct manifest *manifest);
void manifest_release(struct manifest **slot);

/* The same for a copy, where messages name the folder origin instead. */
struct manifest *manifest_load_as(const char *root, const char *origin, struct abx_error *err);

/* Append a table as TOML, with prefix before each key.  No key may need quotes. */
void manifest_print(struct buf *out, const char *prefix, json_object *table);

bool manifest_id_valid(const char *id);
bool manifest_is_builtin(const char *id);
const struct config_field *manifest_field(const struct manifest *manifest, const char *key);

/* value, which may be text, as the field's type.  The error is ABX_BAD_VALUE and never quotes the value. */
json_object *manifest_field_convert(const struct config_field *field, json_object *value, struct abx_error *err);

/* The prefix that keeps a manifest from naming this variable, or NULL. */
const char *manifest_reserved_prefix(const char *variable);

/* The providers that there are: those installed with abx, then those in the home's store. */
#pragma once

#include <bsd/sys/queue.h>

#include "engine/manifest/manifest.h"

#define DEFAULT_PROVIDER "local"
#define CLOUD_PROVIDER "alicloud-express" /* the default for someone who brings an account */

/* What identifies one version of a file. */
struct file_stamp {
	int64_t inode, size, changed_ns;
};

struct plugin {
	struct manifest *manifest;
	char *root;
	const char *trust;       /* builtin, link, local, pinned or unpinned */
	const char *tree_sha256; /* NULL when the tree is not checked */
	json_object *receipt;    /* NULL for a built-in */

	/* The cache's own. */
	LIST_ENTRY(plugin) entry;
	unsigned references;
	char *manifest_path, *receipt_path;
	struct file_stamp manifest_stamp, receipt_stamp;
};

#define auto_plugin __attribute__((cleanup(plugin_release)))

/* A reference to the provider as it is on disk now: after a reinstall it is another object. */
struct plugin *catalog_get(const char *id, struct abx_error *err);
struct plugin *catalog_get_intact(const char *id, struct abx_error *err); /* with plugin_verify */
struct plugin *plugin_ref(struct plugin *plugin);
void plugin_release(struct plugin **slot);

/* What the store holds under a built-in's id, which never runs; or NULL. */
struct plugin *catalog_get_displaced(const struct plugin *builtin);

/* The receipt alone, which a provider with a broken manifest has too. */
json_object *catalog_receipt(const char *id, struct abx_error *err);

bool catalog_has(const char *id);

/* [{id, name, version, kind, trust, features, extensions, error}] by id.  A broken provider has its error set. */
json_object *catalog_describe(void);

/* ABX_INTEGRITY if the provider's files are not those that were installed. */
int plugin_verify(const struct plugin *plugin, struct abx_error *err);

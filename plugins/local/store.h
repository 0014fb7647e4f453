/*
 * Templates and checkpoints, under the provider's data folder:
 *
 *     layers/ID/root/          the files, which never change
 *     layers/ID/layer.json     written last: {"version": 1, "created_at", "size"} and an origin
 *     layers/pending           there if a layer that has lost its name may be left
 *     templates/NAME           a symlink whose text is an ID
 *     checkpoints/REF          the same
 *
 * An origin is what a sandbox starts from: {template, ids, image?, delta?, envs, user?, users?, workdir?, cpu?,
 * memory?}.  image is the layer of an imported root.  delta is a checkpoint's: all that differs from the image or, with
 * no image, all that a sandbox of "base" may write.  So there are never more than two.
 *
 * Whoever uses or makes a layer holds a shared lock on its folder.  A layer is removed once it has no name, no lock,
 * and no checkpoint on top.
 */
#pragma once

#include "epp/js.h"

#define STORE_TEMPLATES "templates"
#define STORE_CHECKPOINTS "checkpoints"
#define STORE_ROOT "root"

struct layer {
	char id[21];
	int dir;
	json_object *record; /* NULL while it is being made */
};

#define auto_layer __attribute__((cleanup(layer_close)))
#define LAYER_NONE ((struct layer){ .dir = -1 })

void layer_close(struct layer *layer);

/* Each of these leaves the layer locked.  What is not there is ABX_NO_TEMPLATE. */
int store_open_id(const char *data_dir, const char *id, struct layer *layer, struct abx_error *err);
int store_open(const char *data_dir, const char *shelf, const char *name, struct layer *layer, struct abx_error *err);
int store_begin(const char *data_dir, struct layer *layer, struct abx_error *err);

/* Newly allocated. */
char *store_path(const char *data_dir, const char *id);

/* Finish a layer, and give it a name in place of any other layer's. */
int store_publish(const char *data_dir, const char *shelf, const char *name, const struct layer *layer,
    json_object *origin, json_object *size, struct abx_error *err);
int store_withdraw(const char *data_dir, const char *shelf, const char *name, struct abx_error *err);
bool store_is_named(const char *data_dir, const char *id);

/* Appends {ref, created_at, size} for each name. */
int store_list(const char *data_dir, const char *shelf, json_object *items, struct abx_error *err);

/* Remove the layers that nothing needs, and append their ids to found unless that is NULL. */
int store_collect(const char *data_dir, bool dry_run, json_object *found, struct abx_error *err);
bool store_collection_pending(const char *data_dir);

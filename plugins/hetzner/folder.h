/*
 * What the hetzner provider keeps of each sandbox, in sandboxes/ID in its data folder, which is locked during the
 * create:
 *
 *     key, known_hosts, ssh_config    how to log in to its server.  They go when the server does
 *     note.json                       {version, inner, record}, once the create is whole.  inner is the id that local
 *                                     has given the sandbox on the server.  It is kept for a day after an expiry
 */
#pragma once

#include "epp/js.h"

#define FOLDER_ID_LENGTH 20
#define FOLDER_KEY "key"
#define FOLDER_SSH_CONFIG "ssh_config"

enum folder_state { FOLDER_ABSENT, FOLDER_CREATING, FOLDER_ABANDONED, FOLDER_WHOLE };

void folder_configure(const char *data_dir);
bool folder_id_valid(const char *id);
char *folder_path(const char *id);

/* Make a folder under a new id, and return it locked. */
int folder_create(char id[FOLDER_ID_LENGTH + 1], struct abx_error *err);
enum folder_state folder_state(const char *id);

int folder_write_login(int dir, const char *address, const char *host_key, struct abx_error *err);
bool folder_has_login(const char *id);
void folder_remove_login(const char *id);

int folder_write_note(const char *id, const char *inner, json_object *record, struct abx_error *err);
json_object *folder_read_note(const char *id, struct abx_error *err);

void folder_remove(const char *id);

/* Remove the folders that have been of no use for a day. */
void folder_sweep(void);

/* Fill err for a sandbox that has no server. */
int folder_not_found(const char *id, struct abx_error *err);

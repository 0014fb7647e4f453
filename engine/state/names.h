/*
 * The users' names for providers' snapshots.  names/PROVIDER.json in the home is {"version": 1, "entries": {TAG:
 * entry}}, oldest first, and an entry has:
 *
 *     tag, created_at
 *     form           "checkpoint" or "template": which of the provider's methods deal with it
 *     ref            the provider's; absent until it has answered
 *     kind, name     "checkpoint" or "template" to the user.  An entry with no name is there to be pruned
 *     places         digests of the last connections that made or booted it
 *
 * A name has an entry for each account in which it was given.  Refs are unique, so the provider tells which is whose,
 * whatever has become of keys and options.  Places only tell a template that is lost from one that is elsewhere.
 */
#pragma once

#include "engine/supervisor/account.h"

#define FORM_CHECKPOINT "checkpoint"
#define FORM_TEMPLATE "template"

/* An entry's string, or "". */
const char *entry_text(json_object *entry, const char *key);

/* The provider's entries by tag, lent. */
json_object *names_entries(const char *provider, struct abx_error *err);

/* An array of those with this name, oldest first. */
json_object *names_find(const char *provider, const char *kind, const char *name, struct abx_error *err);

/*
 * Record a new entry before the provider hears of its tag.  It is busy, and so safe from pruning, until it is
 * released.  An account can have only one busy for a name, which may be NULL and which it does not have yet.
 */
json_object *names_reserve(
    const struct account *account, const char *form, const char *kind, const char *name, struct abx_error *err);
void names_release(json_object **entry);
bool names_busy(json_object *entry);

/* Whether the account has made or booted the entry.  Noting returns true if that is news, to be stored. */
bool names_was_at(json_object *entry, const struct account *account);
bool names_note_place(json_object *entry, const struct account *account);
void names_forget_place(json_object *entry, const struct account *account);

/* Store the changes to a provider's entries. */
int names_save(const char *provider, struct abx_error *err);

/* For a snapshot that is gone.  If that cannot be stored, the next prune finds it out again. */
void names_erase(const char *provider, json_object *entry);

/* The 404 for a name. */
int names_not_found(const char *provider, const char *kind, const char *name, struct abx_error *err);

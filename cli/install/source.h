/*
 * Where a provider comes from.  A source is the "source" object of a receipt, so that an update can fetch it again.
 * Errors are ABX_INSTALL unless noted.
 */
#pragma once

#include "epp/js.h"

/* What a user typed, with --ref and --subdir, which may be NULL. */
json_object *source_parse(const char *text, const char *ref, const char *subdir, bool link, struct abx_error *err);

/* A member that is text; "" if there is none. */
const char *source_text(json_object *source, const char *key);
bool source_is(json_object *source, const char *type);
bool source_is_remote(json_object *source);

/* Whether it names a git commit in full. */
bool source_is_pinned(json_object *source);

/* The id of the built-in that serves in place of this entry of the upstream catalog; otherwise NULL. */
const char *source_builtin(json_object *source);

/* For people; newly allocated. */
char *source_describe(json_object *source);

struct fetch {
	const char *scratch; /* a folder to work in, which the caller removes */
	bool allow_insecure;
};

/* The folder that holds the provider's files, newly allocated.  source gains its commit or archive_sha256. */
char *source_fetch(json_object *source, const struct fetch *fetch, struct abx_error *err);

/* What follows is for the kinds of source. */

/* ABX_TRUST for credentials in it, and for a transport that is unknown, or insecure and not allowed. */
int source_check_url(const char *url, const struct fetch *fetch, struct abx_error *err);
bool source_is_ssh(const char *url);

char *source_fetch_git(json_object *source, const struct fetch *fetch, struct abx_error *err);
char *source_fetch_registry(json_object *source, const struct fetch *fetch, struct abx_error *err);

/* url may be a path.  Unless sha256 is NULL, an archive with another digest is ABX_INTEGRITY and stays packed. */
char *source_fetch_archive(
    json_object *source, const char *url, const char *sha256, const struct fetch *fetch, struct abx_error *err);

/* The path of a local copy of url, newly allocated. */
char *source_download(const char *url, size_t limit, const struct fetch *fetch, struct abx_error *err);

/* The folder into which a tar file, compressed or not, was unpacked; newly allocated. */
char *source_unpack(const char *file, const struct fetch *fetch, struct abx_error *err);

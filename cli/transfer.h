/* Copying files and folders to and from the selected sandbox, in constant memory. */
#pragma once

#include "cli/connection.h"
#include "cli/path.h"
#include "epp/tar.h"

/* A folder's contents go into remote.  A file becomes remote, or goes into it if that is a folder.  "-" is stdin. */
int upload(const struct connection *connection, const char *local, const char *remote, struct abx_error *err);

/* The same for a file or folder that is open as fd; local only names it. */
int upload_open(
    const struct connection *connection, int fd, const char *local, const char *remote, struct abx_error *err);

/* Check --upload before there is a sandbox, and turn it into local, remote, local, remote, ... */
int upload_plan(struct strv *plan, const struct invocation *inv, struct abx_error *err);
int upload_planned(const struct connection *connection, const struct strv *plan, struct abx_error *err);

/*
 * The same, the other way; "-" is stdout.  With a NULL local, remote lands in the current directory under its own
 * name, and never through a symlink.
 */
int download(const struct connection *connection, const char *remote, const char *local, struct abx_error *err);

/* The same for a local that is not trusted: it is relative to root, never leaves it, and follows no symlink. */
int download_beneath(
    const struct connection *connection, const char *remote, int root, const char *local, struct abx_error *err);

/* PUT the file fd, or the folder fd as a tar stream, to a route.  query and ret_answer may be NULL. */
int upload_archive(const struct connection *connection, const char *route, const char *query, int fd,
    const struct tar_choices *choices, json_object **ret_answer, struct abx_error *err);

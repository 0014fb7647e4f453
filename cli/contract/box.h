/*
 * Requests about the case's sandbox, on the terms of check.h.  That is the one that the case last created or
 * selected, and otherwise one that the cases share.
 */
#pragma once

#include "cli/contract/check.h"
#include "cli/http.h"

/* Every sandbox of the suite has this metadata key, with a value that begins with box_run_name(). */
#define BOX_LABEL "abx_contract"
/* The shared sandbox is created with this variable, set to "shared". */
#define BOX_VARIABLE "ABX_CONTRACT_SANDBOX"

#define BOX_LIST_ALL "limit=1000"

#define BODY(...) trial_keep(js_object(__VA_ARGS__))
#define REQUEST(...) (&(struct http_request){ .method = __VA_ARGS__ })

/* A random word that is the same for the whole run. */
const char *box_run_name(void);

/* How long a case may take. */
int box_case_limit_s(void);

/* Create a sandbox and select it; it is deleted after the case.  Returns the engine's answer. */
json_object *box_create_with(json_object *members);
#define box_create(...) box_create_with(BODY(__VA_ARGS__))

/* Have another sandbox deleted after the case. */
void box_adopt(const char *sandbox_id);

void box_select(const char *sandbox_id);
const char *box_id(void);

/* For the rest of the case, connect with these settings; NULL means the user's. */
void box_connect_with(json_object *settings);

/* Delete the sandbox over another connection, so that the engine's session does not hear of it. */
void box_delete_unnoticed(void);

/* NULL if the case is settled. */
const struct connection *box_connection(void);

struct exchange *box_open(const struct http_request *request);
json_object *box_send(const struct http_request *request);
#define box_call(...) box_send(REQUEST(__VA_ARGS__))

/* Requests that are about no sandbox. */
json_object *box_send_provider(const struct http_request *request);
#define box_call_provider(...) box_send_provider(REQUEST(__VA_ARGS__))
void box_put_provider(const char *route, struct js_bytes content);

/* The provider's sandboxes. */
json_object *box_list(const char *query);

/*
 * The body that runs a script under /bin/sh, with more members.  The script may use `nap`, a short sleep, and
 * `await FILE`, which fails if the file does not appear within --patience; $1 holds their source.
 */
json_object *box_script_with(const char *script, json_object *members);
#define box_script(script, ...) box_script_with(script, BODY(__VA_ARGS__))
#define box_run(...) box_call("POST", "/commands/run", .body = box_script(__VA_ARGS__))

/* Run a script that must exit with 0, and give its stdout. */
const char *box_output(const char *script);

void box_write_bytes(const char *route, const char *path, const char *query, struct js_bytes content);
struct js_bytes box_read_bytes(const char *route, const char *path);
void box_write(const char *path, const char *text);
void box_check_file(const char *path, struct js_bytes wanted);
bool box_exists(const char *path);

#define TEXT_BYTES(text) ((struct js_bytes){ text, strlen(text) })

/* These two run on the main thread, and after an interrupt too.  The second is false if anything may be left. */
void box_end_case(void);
bool box_end_suite(void);

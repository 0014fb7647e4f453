/*
 * The data plane of a sandbox that runs E2B's envd, as EPP methods.  It needs only an address and a token, so it
 * serves any control plane.  Nothing here ever sees an account's key.
 */
#pragma once

#include "plugins/cloud/cloud.h"
#include "plugins/cloud/interpreter.h"

#define ENVD_PORT 49983
#define ENVD_CODE_PORT 49999

/* Plain data for one call; it owns nothing, and all but url is optional. */
struct envd {
	const char *url;
	const char *code_url;   /* of the code interpreter */
	const char *connect_to; /* as in struct cloud */
	const char *sandbox_id; /* for a proxy that routes by header */
	const char *token, *traffic_token;
	const char *user;  /* for calls that name none; without it, envd's own default */
	json_object *envs; /* for every command, beneath its own */
};

/* Rows of a provider's table; fn finds the sandbox and calls envd_serve. */
/* clang-format off */
#define ENVD_METHODS(fn) \
	{ "exec.pipe", .run = (fn) }, { "process.list", .run = (fn) }, { "process.signal", .run = (fn) }, \
	{ "process.kill", .run = (fn) }, { "process.feed", .run = (fn) }, \
	{ "pty.pipe", .run = (fn) }, { "pty.resize", .run = (fn) }, { "pty.close", .run = (fn) }, \
	{ "files.download", .run = (fn) }, { "files.upload", .run = (fn) }, { "files.pack", .run = (fn) }, \
	{ "files.unpack", .run = (fn) }, { "files.walk", .run = (fn) }, { "files.stat", .run = (fn) }, \
	{ "files.mkdir", .run = (fn) }, { "files.move", .run = (fn) }, { "files.remove", .run = (fn) }, \
	{ "files.watch", .run = (fn) }
#define ENVD_CODE_METHODS(fn) INTERPRETER_METHODS(fn), { "code.context.restart", .run = (fn) }
/* clang-format on */

typedef int envd_method_fn(const struct envd *envd, struct epp_call *call, struct abx_error *err);

/* Run call->method. */
envd_method_fn envd_serve;

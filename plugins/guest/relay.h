/* The provider's side of the guest: an EPP call, passed on over a link with all its bytes. */
#pragma once

#include "epp/plugin.h"
#include "plugins/guest/link.h"

/* The methods that a guest answers, as rows of a provider's table; run connects and calls relay_call. */
/* clang-format off */
#define GUEST_METHODS(fn) \
	{ "exec.pipe", .run = (fn) }, \
	{ "process.list", .run = (fn) }, { "process.signal", .run = (fn) }, { "process.kill", .run = (fn) }, \
	{ "process.feed", .run = (fn) }, { "process.attach", .run = (fn) }, \
	{ "code.run", .run = (fn) }, { "code.context.create", .run = (fn) }, { "code.context.list", .run = (fn) }, \
	{ "code.context.restart", .run = (fn) }, { "code.context.delete", .run = (fn) }, \
	{ "pty.pipe", .run = (fn) }, { "pty.resize", .run = (fn) }, { "pty.close", .run = (fn) }, \
	{ "files.watch", .run = (fn) }, { "files.download", .run = (fn) }, { "files.upload", .run = (fn) }, \
	{ "files.pack", .run = (fn) }, { "files.unpack", .run = (fn) }, \
	{ "files.walk", .run = (fn) }, { "files.stat", .run = (fn) }, { "files.mkdir", .run = (fn) }, \
	{ "files.move", .run = (fn) }, { "files.remove", .run = (fn) }
/* clang-format on */

/* What the guest sends is untrusted: it only ever becomes this call's output, result or error. */
int relay_call(struct link *link, struct epp_call *call, struct abx_error *err);

/* How far a call has come.  Starts as { 0 }. */
struct relay_progress {
	bool can_resume; /* the call follows a command, so a broken link need not end it */
	bool advanced;   /* the last attempt passed something on */
	bool opened;
	char key[21];
	int64_t offsets[2];
};

/* The same, for a link that may break while the guest lives.  Called again, it attaches where the output broke off. */
int relay_resumable(struct link *link, struct epp_call *call, struct relay_progress *progress, struct abx_error *err);

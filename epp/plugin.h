/*
 * The runtime that a C provider is written on.  It owns framing, the handshake, threads and cancellation,
 * so a method is straight-line blocking code.  The handshake's features, operations and extensions follow
 * from the methods that the provider has.
 *
 * A provider implements the streaming methods (exec.pipe, files.download and so on); the runtime answers
 * their plain EPP/1 counterparts (exec.run, exec.start, files.read, ...) with the same code.
 */
#pragma once

#include "epp/protocol.h"

struct epp_call {
	const char *method;
	json_object *params;
	json_object *result; /* set by the method, released by the runtime; NULL answers {} */
	int cancel_fd;       /* readable once the host has cancelled the call */
};

typedef int epp_method_fn(struct epp_call *call, struct abx_error *err);

/* The name of a method that gets all other calls.  The manifest alone then says which extensions are in force. */
#define EPP_ANY_METHOD "*"

struct epp_method {
	const char *name;
	epp_method_fn *run;
	bool quick; /* never blocks, so it answers on the reading thread */
};

struct epp_provider {
	const char *name, *version;
	/* Runs before any method.  json-c trees are not thread-safe: copy what the methods will need. */
	int (*configure)(json_object *config, const char *data_dir, struct abx_error *err);
	const struct epp_method *methods; /* ended by { 0 } */
};

/* Serve stdin and stdout, and exit when stdin ends. */
_Noreturn void epp_serve(const struct epp_provider *provider);

/* Only inside configure: all the params of initialize, lent. */
json_object *epp_handshake(void);

/* Answer now, and go on with work that the caller need not wait for. */
void epp_answer(struct epp_call *call);
void epp_answer_error(struct epp_call *call, const struct abx_error *err);

/* A streaming method opens its streams once it knows that it can start.  info, which may be NULL, is borrowed. */
int epp_open(struct epp_call *call, json_object *info, struct abx_error *err);
bool epp_has_input(struct epp_call *call);

/*
 * These block for as long as the host's client is slow.  epp_write_from passes on exactly len bytes of the
 * non-blocking socket fd, without copying them where it can; if they do not come, the error is ABX_CONNECTION.
 * Reading gives 0 only once the input is known to be whole.
 */
int epp_write(struct epp_call *call, enum epp_channel channel, const void *bytes, size_t len, struct abx_error *err);
int epp_write_from(struct epp_call *call, enum epp_channel channel, int fd, size_t len, struct abx_error *err);
ssize_t epp_read(struct epp_call *call, void *bytes, size_t capacity, struct abx_error *err);

/*
 * To pass input on without copying it: wait, and move up to the count that is returned to the non-blocking socket fd.
 * After a count of 0, use epp_read.
 */
size_t epp_await_input(struct epp_call *call);
int epp_read_into(struct epp_call *call, int fd, size_t len, struct abx_error *err);

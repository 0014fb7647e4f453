/* The wire to envd: its headers, the Connect protocol with the JSON codec, and what its errors mean. */
#pragma once

#include "plugins/envd/envd.h"

/* A struct cloud for one of the sandbox's two servers.  It points into itself, so it must stay where it is. */
struct connect_peer {
	struct cloud cloud;
	struct cloud_pair headers[5];
};

void connect_to_envd(struct connect_peer *peer, const struct envd *envd, bool about_files);
void connect_to_interpreter(struct connect_peer *peer, const struct envd *envd);

struct connect_call {
	const char *procedure; /* "/process.Process/Start" */
	json_object *message;  /* consumed */
	struct epp_call *call; /* as in struct cloud_request, and so are the next three */
	enum cloud_repeat repeat;
	int64_t silence_ms;
	struct cloud_reply *reply;
	const char *user; /* instead of the sandbox's default */
};

json_object *connect_unary(const struct envd *envd, const struct connect_call *call, struct abx_error *err);

/* The same, when the answer says nothing. */
int connect_tell(const struct envd *envd, const struct connect_call *call, struct abx_error *err);

struct connect_stream {
	struct cloud_stream *http;
	struct buf pending;
	size_t used;
	bool about_files;
};

#define auto_connect __attribute__((cleanup(connect_close)))

enum connect_outcome { CONNECT_FAILED = -1, CONNECT_MESSAGE, CONNECT_ENDED, CONNECT_LATE };

#define CONNECT_NO_DEADLINE INT64_MAX

int connect_open(
    struct connect_stream *stream, const struct envd *envd, const struct connect_call *call, struct abx_error *err);

/* CONNECT_ENDED only for an end envelope without an error; a stream that stops short of one has failed. */
enum connect_outcome connect_next(
    struct connect_stream *stream, int64_t deadline_ms, json_object **ret_message, struct abx_error *err);
void connect_close(struct connect_stream *stream);

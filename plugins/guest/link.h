/*
 * The link to a guest, and to a keeper: one connection per call, in frames.
 *
 *     caller: REQUEST            IN... IN_END
 *     server:          [OPENED]  OUT... ERR...  ANSWER
 *
 * A frame is a version byte, a type byte, two zero bytes, a little-endian 32-bit length and that many bytes.
 * Methods, params and results are those of EPP/1's extensions.  Hanging up cancels the call.
 */
#pragma once

#include "epp/protocol.h"

#define LINK_BLOCK (128 * KIB) /* a good size for a frame of data */

enum link_type {
	LINK_OUT = EPP_OUT,
	LINK_ERR = EPP_ERR,
	LINK_IN = EPP_IN,
	LINK_IN_END,
	LINK_REQUEST, /* {method, params} */
	LINK_OPENED,  /* as $/opened */
	LINK_ANSWER,  /* {result} or {error} */
};

struct link {
	int fd;
	int cancel_fd;    /* any wait fails once this is readable; -1 for none */
	struct buf frame; /* the last that was received */
};

#define auto_link __attribute__((cleanup(link_close)))
#define LINK_NONE ((struct link){ .fd = -1, .cancel_fd = -1 })

void link_close(struct link *link);

/* Sockets are named relative to a folder, whose own path may be too long for one.  -1 with errno set on failure. */
int link_listen(int dir, const char *name);
int link_connect(int dir, const char *name);
int link_accept(int listener); /* out of descriptors, it rests a moment, since the listener stays readable */

bool link_is_cancelled(const struct link *link);

/* These block.  A broken link is ABX_CONNECTION. */
int link_send(struct link *link, enum link_type type, const void *bytes, size_t len, struct abx_error *err);
int link_send_header(struct link *link, enum link_type type, size_t len, struct abx_error *err); /* and no more */
int link_send_file(struct link *link, int fd, size_t len, struct abx_error *err); /* as OUT, without a copy */
int link_send_json(struct link *link, enum link_type type, json_object *value, struct abx_error *err);
int link_send_request(struct link *link, const char *method, json_object *params, struct abx_error *err);

/* The type of the next frame, whose payload is then in link->frame. */
int link_receive(struct link *link, struct abx_error *err);
int link_receive_header(struct link *link, size_t *ret_len, struct abx_error *err); /* the same, in two steps */
int link_receive_payload(struct link *link, size_t len, struct abx_error *err);
json_object *link_frame_json(struct link *link, struct abx_error *err);

/* The next frame, which must be a request; *ret_method and *ret_params are lent from what is returned. */
json_object *link_receive_request(
    struct link *link, const char **ret_method, json_object **ret_params, struct abx_error *err);

/* An answer's frame holds result if err is NULL.  Reading one gives the result, or NULL with its error. */
json_object *link_make_answer(json_object *result, const struct abx_error *err);
int link_send_answer(struct link *link, json_object *result, const struct abx_error *err);
json_object *link_frame_answer(struct link *link, struct abx_error *err);
json_object *link_receive_answer(struct link *link, struct abx_error *err);

/* A call that moves no bytes. */
json_object *link_call(struct link *link, const char *method, json_object *params, struct abx_error *err);

/*
 * Send a frame without blocking: what the socket does not take is appended to unsent, which must be empty.  A failure
 * hangs up, so that no later frame hides the gap.
 */
int link_offer(int fd, enum link_type type, const void *bytes, size_t len, struct buf *unsent);

/* Append a frame to what is yet to be sent. */
void link_queue(struct buf *unsent, enum link_type type, const void *bytes, size_t len);

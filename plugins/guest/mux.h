/*
 * Many socket connections over one stream.  The near side, on the host, opens a channel for each connection that it
 * has accepted; the far side connects the channel to the socket of that name.  Bytes, half-closes and hang-ups then
 * pass as if the two sockets were one, so the link of link.h runs over it unchanged.
 *
 * The far side starts with the line "abx-mux VERSION".  After it come frames: a type byte, three zero bytes, then the
 * channel and a count, both little-endian and of 32 bits.
 *
 *     OPEN     count bytes follow: the name to connect to.  Channel numbers are never used again
 *     DATA     count bytes follow.  A sender has at most MUX_WINDOW of them on a channel that are not yet credited
 *     CREDIT   the receiver's socket has taken count more bytes
 *     END      no more DATA follows.  A channel is over once both sides have said so
 *     STOP     the socket takes no more: send END
 *     RESET    the caller has hung up, or there is no such socket: the channel is over
 *     PING     nothing; a side that hears nothing for long gives the stream up
 *
 * The window bounds what a channel can make its receiver hold, so the stream is always read, and a slow channel
 * holds up no other.  Each side distrusts the other: a frame against these rules breaks the stream.
 */
#pragma once

#include "epp/error.h"
#include "plugins/guest/stream.h"

#define MUX_WINDOW (512 * KIB)
#define MUX_NAME_MAX 100

struct mux;

struct mux_hooks {
	/* The far side's alone: a non-blocking socket for a channel, or -1. */
	int (*connect)(const char *name);
	/* The stream is closed and the mux freed by now, and all its sockets have hung up. */
	void (*broken)(const char *reason);
};

/* For the near side, before mux_start: wait for the far side's first line.  What came before it is the complaint. */
int mux_await_greeting(struct stream *stream, struct abx_error *err);

/* Takes the stream.  It runs on the loop of poller.h, with SIGPIPE ignored. */
struct mux *mux_start(const struct stream *stream, const struct mux_hooks *hooks);

/* Takes fd, a non-blocking Unix socket.  The far side hears of it with its first bytes. */
void mux_open(struct mux *mux, int fd, const char *name);

bool mux_is_idle(const struct mux *mux);

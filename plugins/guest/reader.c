#include "plugins/guest/reader.h"

#include <sys/socket.h>

struct reader {
	struct watcher socket;
	LIST_ENTRY(reader) entry;
	struct command *command;
	int64_t offsets[2];
	struct buf unsent; /* the rest of a frame that the socket had no room for */
	enum epp_channel turn;
	bool opened, answered;
};

static void
reader_free(struct reader *reader)
{
	LIST_REMOVE(reader, entry);
	watcher_close(&reader->socket);
	buf_release(&reader->unsent);
	free(reader);
}

static int
offer_json(struct reader *reader, enum link_type type, json_object *value)
{
	size_t len;
	const char *text = js_print(value, &len);

	return link_offer(reader->socket.fd, type, text, len, &reader->unsent);
}

/* 1 after starting a frame, 0 if there is nothing to send, -1 if the link broke. */
static int
offer_next(struct reader *reader)
{
	struct command *command = reader->command;

	if (!reader->opened) {
		auto_json json_object *info = js_object(JS_INT("pid", command->pid),
		    JS_INT("out_offset", reader->offsets[EPP_OUT]), JS_INT("err_offset", reader->offsets[EPP_ERR]));

		reader->opened = true;
		return offer_json(reader, LINK_OPENED, info) < 0 ? -1 : 1;
	}
	/* The streams take turns, so that a flood on one cannot starve the other. */
	for (int tries = 0; tries < 2; tries++) {
		enum epp_channel channel = reader->turn;
		const struct backlog *backlog = &command->outputs[channel].backlog;
		const char *bytes;

		reader->turn = channel == EPP_OUT ? EPP_ERR : EPP_OUT;
		if (reader->offsets[channel] == backlog->end)
			continue;

		size_t len = min_size(backlog_peek(backlog, reader->offsets[channel], &bytes), LINK_BLOCK);
		reader->offsets[channel] += (int64_t)len;
		return link_offer(reader->socket.fd, (enum link_type)channel, bytes, len, &reader->unsent) < 0 ? -1 : 1;
	}
	if (command->state != COMMAND_ENDED || reader->answered)
		return 0;
	reader->answered = command->was_read = true;
	return offer_json(reader, LINK_ANSWER, command->answer) < 0 ? -1 : 1;
}

static void
pump(struct reader *reader)
{
	int progress = 1;

	if (reader->command->state == COMMAND_STARTING)
		return;
	while (progress > 0 && reader->unsent.len == 0)
		progress = offer_next(reader);
	/* A broken link is about to show as a hang-up. */
	if (reader->answered && reader->unsent.len == 0)
		reader_free(reader);
	else
		watcher_want(&reader->socket, EPOLLRDHUP | (reader->unsent.len > 0 ? EPOLLOUT : 0));
}

static void
on_socket(struct watcher *socket, uint32_t events)
{
	struct reader *reader = container_of(socket, struct reader, socket);
	struct command *command = reader->command;

	if (events != EPOLLOUT) {
		reader_free(reader);
	} else {
		ssize_t sent = send(socket->fd, reader->unsent.data, reader->unsent.len, MSG_NOSIGNAL | MSG_DONTWAIT);

		buf_drop_front(&reader->unsent, sent > 0 ? sent : 0);
		pump(reader);
	}
	command_regulate(command);
	if (command->on_terminal && LIST_EMPTY(&command->readers))
		command_hang_up(command);
}

void
reader_attach(struct command *command, int fd, const int64_t offsets[2])
{
	struct reader *reader = xalloc(sizeof(*reader));

	reader->socket = (struct watcher){ .fd = fd, .ready = on_socket };
	reader->command = command;
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		int64_t start = backlog_start(&command->outputs[channel].backlog);

		reader->offsets[channel] = offsets[channel] > start ? offsets[channel] : start;
	}
	LIST_INSERT_HEAD(&command->readers, reader, entry);
	reader_wake_all(command);
}

void
reader_wake_all(struct command *command)
{
	struct reader *reader, *next;

	LIST_FOREACH_SAFE (reader, &command->readers, entry, next)
		pump(reader);
	command_regulate(command);
}

void
reader_fail_all(struct command *command, const struct abx_error *err)
{
	auto_json json_object *answer = link_make_answer(NULL, err);
	struct reader *reader, *next;

	LIST_FOREACH_SAFE (reader, &command->readers, entry, next) {
		offer_json(reader, LINK_ANSWER, answer);
		reader_free(reader);
	}
}

size_t
reader_most_behind(const struct command *command, enum epp_channel channel)
{
	int64_t end = command->outputs[channel].backlog.end, slowest = end;
	const struct reader *reader;

	LIST_FOREACH (reader, &command->readers, entry)
		if (reader->offsets[channel] < slowest)
			slowest = reader->offsets[channel];
	return end - slowest;
}

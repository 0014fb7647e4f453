/* One call of a tool, and the result that the model will read. */
#pragma once

#include "cli/connection.h"

/* What the user has chosen.  It does not change while the server runs. */
struct mcp_options {
	struct connection provider;
	size_t output_max; /* of one stream, listing or part of a file */
	char *folder;      /* the real path of the only host folder that tools may touch, or NULL */
	int folder_fd;
};

struct tool_call {
	const struct mcp_options *options;
	const struct tool *tool;
	json_object *arguments;
	struct connection connection; /* with the call's sandbox selected */

	json_object *content;
	bool failed;
};

void call_release(struct tool_call *call);

/* Each adds a block to the result. */
void call_say(struct tool_call *call, const char *bytes, size_t len);
void call_say_text(struct tool_call *call, const char *text);
void call_say_record(struct tool_call *call, json_object *consumed);
void call_say_error(struct tool_call *call, const struct abx_error *err);

/* What one result may hold of images, so that clients and models still take it. */
#define IMAGE_BYTES_MAX (3 * MIB)

/* The media type of an image that models can read, by its first bytes; or NULL. */
const char *image_type(const struct buf *start);
void call_show_image(struct tool_call *call, const struct buf *image);

/* Append a line of abx's own to what a program wrote, as "[exit code 1]". */
void remark(struct buf *text, const char *words);

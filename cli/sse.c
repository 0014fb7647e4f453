#include "cli/sse.h"

#define DATA_START "\"data\":\""

void
sse_release(struct sse *sse)
{
	exchange_release(&sse->exchange);
	buf_release(&sse->lines.pending);
	buf_release(&sse->id);
}

/* Parsing a long string costs more than decoding it, and base64 has nothing that needs parsing. */
static json_object *
parse_around_base64(struct sse *sse, const char *text, size_t len, struct abx_error *err)
{
	const char *key = strstr(text, DATA_START), *start = key != NULL ? key + strlen(DATA_START) : NULL;
	const char *end = start != NULL ? start + strcspn(start, "\"\\") : NULL;
	auto_buf struct buf rest = { 0 };

	sse->base64 = (struct js_bytes){ 0 };
	if (end == NULL || *end != '"')
		return js_parse(text, len, err);
	sse->base64 = (struct js_bytes){ start, end - start };
	buf_add(&rest, text, start - text);
	buf_add(&rest, end, text + len - end);
	return js_parse(rest.data, rest.len, err);
}

static int
read_data(struct sse *sse, const char *text, size_t len, json_object **ret_event, struct abx_error *err)
{
	auto_json json_object *event =
	    sse->has_base64 ? parse_around_base64(sse, text, len, err) : js_parse(text, len, err);

	if (event == NULL)
		return error_recode(err, ABX_INTERNAL, "an event from the engine");
	if (sse->is_error)
		return http_error(event, err);
	*ret_event = take(&event);
	return 1;
}

int
sse_next(struct sse *sse, json_object **ret_event, struct abx_error *err)
{
	while (!sse->ended) {
		size_t len;
		const char *line = lines_next(&sse->lines, &len);

		if (line == NULL) {
			const void *bytes;
			ssize_t received = exchange_read(sse->exchange, &bytes, err);

			if (received <= 0)
				return (int)received;
			buf_add(&sse->lines.pending, bytes, received);
		} else if (has_prefix(line, "id: ")) {
			sse->id.len = 0;
			buf_add_text(&sse->id, line + strlen("id: "));
		} else if (has_prefix(line, "event: ")) {
			sse->is_error = streq(line, "event: error");
			sse->ended = streq(line, "event: end");
		} else if (has_prefix(line, "data: ")) {
			return read_data(sse, line + strlen("data: "), len - strlen("data: "), ret_event, err);
		}
	}
	return 0;
}

int
sse_finish(struct sse *sse)
{
	struct abx_error harmless;

	exchange_finish(sse->exchange, NULL, &harmless);
	exchange_release(&sse->exchange);
	return 0;
}

#include "plugins/guest/relay.h"

#include <sys/socket.h>

/* A guest that stops taking input has an answer waiting that says why, so only the host's side fails here. */
static int
relay_input(struct link *link, struct epp_call *call, struct abx_error *err)
{
	char *block = buf_reserve(&link->frame, LINK_BLOCK);
	struct abx_error see_answer;
	ssize_t len;

	for (size_t waiting; (waiting = min_size(epp_await_input(call), 2 * LINK_BLOCK)) > 0;) {
		if (link_send_header(link, LINK_IN, waiting, &see_answer) < 0 ||
		    epp_read_into(call, link->fd, waiting, &see_answer) < 0) {
			shutdown(link->fd, SHUT_WR); /* or the guest would wait for the rest */
			return 0;
		}
	}
	while ((len = epp_read(call, block, LINK_BLOCK, err)) > 0)
		if (link_send(link, LINK_IN, block, len, &see_answer) < 0)
			return 0;
	if (len == 0)
		link_send(link, LINK_IN_END, NULL, 0, &see_answer);
	return (int)len;
}

/* Opened again, the streams must go on without a gap. */
static int
note_opened(struct relay_progress *progress, json_object *info, struct abx_error *err)
{
	int64_t out = 0, errors = 0;

	if (js_read(info, err, JS_FIELD("out_offset", &out, .max = INT64_MAX / 2),
		JS_FIELD("err_offset", &errors, .max = INT64_MAX / 2)) < 0)
		return error_recode(err, ABX_PROTOCOL, "the guest's answer");
	if ((progress->opened || is_set(progress->key)) &&
	    (progress->offsets[EPP_OUT] != out || progress->offsets[EPP_ERR] != errors))
		return error_set(err, ABX_PROCESS, "output was lost while the link to the sandbox was broken");
	progress->offsets[EPP_OUT] = out;
	progress->offsets[EPP_ERR] = errors;
	return 0;
}

static int
relay_opened(struct link *link, struct epp_call *call, struct relay_progress *progress, struct abx_error *err)
{
	auto_json json_object *info = link_frame_json(link, err);

	if (info == NULL || (progress != NULL && note_opened(progress, info, err) < 0))
		return -1;
	if (progress != NULL && progress->opened)
		return 0;
	if (epp_open(call, info, err) < 0)
		return -1;
	if (progress != NULL)
		progress->opened = true;
	return epp_has_input(call) ? relay_input(link, call, err) : 0;
}

/* To be resumed, output is passed on in whole frames, so that its place is known. */
static int
relay_output(struct link *link, struct epp_call *call, enum epp_channel channel, size_t len,
    struct relay_progress *progress, struct abx_error *err)
{
	if (progress == NULL)
		return epp_write_from(call, channel, link->fd, len, err);
	if (link_receive_payload(link, len, err) < 0 || epp_write(call, channel, link->frame.data, len, err) < 0)
		return -1;
	progress->offsets[channel] += (int64_t)len;
	progress->advanced = true;
	return 0;
}

static int
relay(struct link *link, struct epp_call *call, const char *method, json_object *params,
    struct relay_progress *progress, struct abx_error *err)
{
	js_remove(params, "pipes"); /* paths on the host */

	int status = link_send_request(link, method, params, err);
	while (status == 0) {
		size_t len = 0;
		int type = link_receive_header(link, &len, err);

		if (type == LINK_OUT || type == LINK_ERR)
			status = relay_output(link, call, (enum epp_channel)type, len, progress, err);
		else if (type < 0 || link_receive_payload(link, len, err) < 0)
			status = -1;
		else if (type == LINK_OPENED)
			status = relay_opened(link, call, progress, err);
		else if (type == LINK_ANSWER)
			return (call->result = link_frame_answer(link, err)) != NULL ? 0 : -1;
		else
			status = error_set(err, ABX_PROTOCOL, "the guest sent a frame of unknown type");
	}
	return -1;
}

int
relay_call(struct link *link, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *params = js_copy(call->params);

	return relay(link, call, call->method, params, NULL, err);
}

int
relay_resumable(struct link *link, struct epp_call *call, struct relay_progress *progress, struct abx_error *err)
{
	bool starts = streq(call->method, "exec.pipe"), resumes = progress->can_resume;

	if (!starts && !streq(call->method, "process.attach"))
		return relay_call(link, call, err);

	auto_json json_object *params = js_copy(call->params);
	if (starts && !resumes)
		random_name(progress->key, sizeof(progress->key));
	if (starts)
		js_set(params, JS_STR("key", progress->key));
	if (progress->opened)
		js_set(params, JS_INT("out_offset", progress->offsets[EPP_OUT]),
		    JS_INT("err_offset", progress->offsets[EPP_ERR]));
	progress->can_resume = true;
	progress->advanced = false;
	return relay(link, call, resumes ? "process.attach" : call->method, params, progress, err);
}

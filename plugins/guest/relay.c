#include "plugins/guest/relay.h"

/* A guest that stops taking input has an answer waiting that says why, so only the host's side fails here. */
static int
relay_input(struct link *link, struct epp_call *call, struct abx_error *err)
{
	char *block = buf_reserve(&link->frame, LINK_BLOCK);
	struct abx_error see_answer;
	ssize_t len;

	while ((len = epp_read(call, block, LINK_BLOCK, err)) > 0)
		if (link_send(link, LINK_IN, block, len, &see_answer) < 0)
			return 0;
	if (len == 0)
		link_send(link, LINK_IN_END, NULL, 0, &see_answer);
	return (int)len;
}

static int
relay_opened(struct link *link, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *info = link_frame_json(link, err);

	if (info == NULL || epp_open(call, info, err) < 0)
		return -1;
	return epp_has_input(call) ? relay_input(link, call, err) : 0;
}

int
relay_call(struct link *link, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *params = js_copy(call->params);

	js_remove(params, "pipes"); /* paths on the host */

	int status = link_send_request(link, call->method, params, err);
	while (status == 0) {
		size_t len = 0;
		int type = link_receive_header(link, &len, err);

		if (type == LINK_OUT || type == LINK_ERR)
			status = epp_write_from(call, (enum epp_channel)type, link->fd, len, err);
		else if (type < 0 || link_receive_payload(link, len, err) < 0)
			status = -1;
		else if (type == LINK_OPENED)
			status = relay_opened(link, call, err);
		else if (type == LINK_ANSWER)
			return (call->result = link_frame_answer(link, err)) != NULL ? 0 : -1;
		else
			status = error_set(err, ABX_PROTOCOL, "the guest sent a frame of unknown type");
	}
	return -1;
}

#include "plugins/docker/sandbox.h"

#include <pthread.h>

#include "plugins/cloud/params.h"
#include "plugins/cloud/wait.h"
#include "plugins/guest/page.h"
#include "plugins/guest/tether.h"

#define REMOVAL_LIMIT_MS 120000
#define HTTP_CONFLICT 409

const char *
sandbox_id_of(json_object *container)
{
	json_object *labels = js_get(container, "Labels");
	const char *id = js_as_text(js_get(labels, LABEL_ID));
	auto_free char *name = xformat("/" SANDBOX_NAME_PREFIX "%s", id);

	return state_owns(labels) && state_id_valid(id) && js_contains(js_get(container, "Names"), name) ? id : NULL;
}

bool
sandbox_is_alive(json_object *container)
{
	/* The daemon pauses a container while it takes a checkpoint. */
	return list_index(JS_CHOICES("running", "paused"), js_as_text(js_get(container, "State"))) >= 0;
}

/* In any state.  *ret_container is NULL if there is none. */
static int
look_up(const char *id, struct epp_call *call, json_object **ret_container, struct abx_error *err)
{
	auto_free char *label = xformat(LABEL_ID "=%s", id);
	auto_json json_object *containers =
	    state_id_valid(id) ? daemon_list("/containers/json", label, call, err) : js_array();

	*ret_container = NULL;
	js_foreach (container, containers)
		if (sandbox_id_of(container) != NULL)
			*ret_container = js_ref(container);
	return containers != NULL ? 0 : -1;
}

json_object *
sandbox_find(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *container = NULL;

	if (look_up(id, call, &container, err) < 0)
		return NULL;
	if (sandbox_is_alive(container))
		return take(&container);
	state_not_found(id, err);
	return NULL;
}

json_object *
sandbox_find_called(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 ? NULL : sandbox_find(id, call, err);
}

json_object *
sandbox_record(json_object *labels)
{
	const char *id = js_as_text(js_get(labels, LABEL_ID)), *fixed = js_as_text(js_get(labels, LABEL_RECORD));
	struct note note = state_read(id);
	struct abx_error the_id_is_enough;

	return js_set_members(js_parse(fixed, strlen(fixed), &the_id_is_enough),
	    JS_MEMBERS(JS_STR("sandbox_id", id), JS_STR("status", note.paused ? "paused" : "running"),
		/* Its lifetime counts from when it was ready, however long the daemon took. */
		JS_OPTIONAL(JS_STR("created_at", note.started_ms > 0 ? iso_time_format(note.started_ms).text : NULL)),
		JS_OPTIONAL(JS_STR("expires_at", note.expires_ms > 0 ? iso_time_format(note.expires_ms).text : NULL))));
}

int
sandbox_get(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *container = sandbox_find_called(call, err);

	if (container == NULL)
		return -1;
	call->result = sandbox_record(js_get(container, "Labels"));
	return 0;
}

int
sandbox_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *containers = daemon_list("/containers/json", state_owner_label(), call, err);
	auto_json json_object *records = js_array();

	js_foreach (container, containers)
		if (sandbox_id_of(container) != NULL && sandbox_is_alive(container))
			js_append(records, sandbox_record(js_get(container, "Labels")));
	return containers != NULL ? page_answer(call, records, err) : -1;
}

int
sandbox_remove_container(const char *container, struct abx_error *err)
{
	struct cloud_poll poll = { "the container to be removed", REMOVAL_LIMIT_MS, .longest_ms = 200 };
	auto_reply struct cloud_reply reply = { 0 };

	/* A conflict is the daemon's own removal, which starts as soon as the container stops. */
	while (daemon_send((struct cloud_request){ "DELETE", "/containers/{}", CLOUD_ARGS(container),
			       CLOUD_PAIRS(CLOUD_PAIR("force", "1"), CLOUD_PAIR("v", "1")), .reply = &reply },
		   err) < 0) {
		if (err->code == ABX_NO_RESOURCE)
			break;
		if (reply.status != HTTP_CONFLICT || cloud_poll_pause(&poll, err) < 0)
			return -1;
	}
	return 0;
}

int
sandbox_kill(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *container = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || look_up(id, call, &container, err) < 0)
		return -1;
	if (container == NULL)
		return 0;
	tether_close_ports((struct tether_target){ id, TETHER_MAIN });
	if (sandbox_remove_container(js_as_text(js_get(container, "Id")), err) < 0)
		return -1;
	state_forget(id);
	return 0;
}

int
sandbox_tell_guest(const char *id, const char *method, json_object *params, int cancel_fd, struct abx_error *err)
{
	static pthread_mutex_t note_lock = PTHREAD_MUTEX_INITIALIZER;
	int64_t asked_ms = wall_ms(), timeout = EPP_LIFETIME_DEFAULT_S;
	auto_json json_object *answer =
	    tether_call((struct tether_target){ id, TETHER_MAIN }, method, params, cancel_fd, err);

	if (answer == NULL || js_read(params, err, JS_FIELD("timeout", &timeout)) < 0)
		return -1;
	pthread_mutex_lock(&note_lock);

	struct note note = state_read(id);
	note.started_ms = note.started_ms ?: asked_ms;
	/* Noted no later than the guest's own deadline, so that a sandbox that has reached it is known to have expired.
	 */
	if (streq(method, "sandbox.set_timeout"))
		note.expires_ms = asked_ms + timeout * 1000;
	else
		note.paused = streq(method, "sandbox.pause");

	int status = state_write(id, note, err);
	pthread_mutex_unlock(&note_lock);
	return status;
}

int
sandbox_change(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 ? -1
					     : sandbox_tell_guest(id, call->method, call->params, call->cancel_fd, err);
}

int
sandbox_port_url(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0
	    ? -1
	    : tether_port_url((struct tether_target){ id, TETHER_MAIN }, "docker", call, err);
}

#include "plugins/hetzner/sandbox.h"

#include "plugins/guest/page.h"
#include "plugins/hetzner/folder.h"
#include "plugins/hetzner/server.h"
#include "plugins/ssh/remote.h"

const char *
sandbox_id_of(struct epp_call *call)
{
	return cloud_text(call->params, "sandbox_id");
}

json_object *
sandbox_server(struct epp_call *call, struct abx_error *err)
{
	json_object *server = NULL;

	if (server_find(sandbox_id_of(call), call, &server, err) == 0 && server == NULL)
		folder_not_found(sandbox_id_of(call), err);
	return server;
}

/* A deleted server sends no goodbye, so its link would take a minute to fail. */
static json_object *
read_live_note(struct epp_call *call, struct abx_error *err)
{
	if (folder_has_login(sandbox_id_of(call)))
		return folder_read_note(sandbox_id_of(call), err);
	folder_not_found(sandbox_id_of(call), err);
	return NULL;
}

static void
replace_id(char *text, const char *inner, const char *id)
{
	while (strlen(inner) == FOLDER_ID_LENGTH && (text = strstr(text, inner)) != NULL)
		text = mempcpy(text, id, FOLDER_ID_LENGTH);
}

/* A deleted server does not answer, or its address has gone to a stranger, so only the API can tell. */
static int
explain(struct epp_call *call, json_object *note, struct abx_error *err)
{
	struct abx_error why;

	replace_id(err->msg, cloud_text(note, "inner"), sandbox_id_of(call));
	replace_id(err->suggestion, cloud_text(note, "inner"), sandbox_id_of(call));
	if (err->code != ABX_CONNECTION && err->code != ABX_AUTHENTICATION)
		return -1;

	auto_json json_object *server = sandbox_server(call, &why);
	if (server == NULL && why.code == ABX_NO_SANDBOX)
		*err = why;
	else if (server != NULL && !streq(cloud_text(server, "status"), "running"))
		error_wrap(err, "the server is %s", cloud_text(server, "status"));
	return -1;
}

static json_object *
ask(struct epp_call *call, json_object *note, struct abx_error *err)
{
	json_object *result = remote_call(
	    sandbox_id_of(call), call->method, cloud_text(note, "inner"), call->params, call->cancel_fd, err);

	if (result == NULL)
		explain(call, note, err);
	return result;
}

json_object *
sandbox_ask(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *note = read_live_note(call, err);

	return note != NULL ? ask(call, note, err) : NULL;
}

/* For the methods that answer with a record.  The note keeps it, so that a listing need not log in to every server. */
int
sandbox_manage(struct epp_call *call, struct abx_error *err)
{
	const char *id = sandbox_id_of(call);
	auto_json json_object *note = read_live_note(call, err);
	auto_json json_object *theirs = note != NULL ? ask(call, note, err) : NULL;

	if (theirs == NULL) {
		/* It has ended before its server's time, as in a restart. */
		if (err->code == ABX_NO_SANDBOX && note != NULL && server_destroy(id, &(struct abx_error){ 0 }) > 0)
			folder_remove_login(id);
		return -1;
	}
	call->result = js_copy(js_get(note, "record"));
	js_set(call->result, JS_REF("status", js_get(theirs, "status")),
	    JS_REF("expires_at", js_get(theirs, "expires_at")));
	return streq(call->method, "sandbox.get") || streq(call->method, "sandbox.connect")
	    ? 0
	    : folder_write_note(id, cloud_text(note, "inner"), call->result, err);
}

/* The abx home has the keys of all projects, and a connection gets only those of its token. */
int
sandbox_connect(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *server = sandbox_server(call, err);

	return server != NULL ? sandbox_manage(call, err) : -1;
}

/* The label comes first, so that a renewed sandbox never has a server that may be deleted. */
int
sandbox_set_timeout(struct epp_call *call, struct abx_error *err)
{
	int64_t timeout;

	if (js_read(call->params, err,
		JS_FIELD("timeout", &timeout, .required = true, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0)
		return -1;

	auto_json json_object *server = sandbox_server(call, err);
	if (server == NULL || server_set_expiry(server, wall_ms() + timeout * 1000, call, err) < 0)
		return -1;
	return sandbox_manage(call, err);
}

int
sandbox_kill(struct epp_call *call, struct abx_error *err)
{
	const char *id = sandbox_id_of(call);
	auto_json json_object *note = folder_read_note(id, err);
	int deleted = server_destroy(id, err);

	/* With nothing in this project, the key may be that of a server in another. */
	if (deleted > 0) {
		remote_close_ports(id, cloud_text(note, "inner"));
		folder_remove(id);
	}
	return deleted < 0 ? -1 : 0;
}

int
sandbox_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *servers = api_list("servers", NULL, NULL, call, err);
	auto_json json_object *records = js_array();
	int64_t expires_ms;

	if (servers == NULL)
		return -1;
	js_foreach (server, servers) {
		const char *status = cloud_text(server, "status");
		auto_json json_object *note = folder_read_note(server_sandbox_id(server), err);
		json_object *record = js_get(note, "record");

		if (note == NULL && err->code != ABX_NO_SANDBOX)
			return -1;
		if (note == NULL || !iso_time_parse(cloud_text(record, "expires_at"), &expires_ms) ||
		    expires_ms <= wall_ms())
			continue;
		if (list_index(JS_CHOICES("running", "migrating"), status) < 0)
			js_set(record,
			    JS_STR("status",
				streq(status, "off")                                              ? "stopped"
				    : list_index(JS_CHOICES("stopping", "deleting"), status) >= 0 ? "stopping"
												  : "error"));
		js_append(records, js_ref(record));
	}
	return page_answer(call, records, err);
}

int
sandbox_relay(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *id = js_ref(js_get(call->params, "sandbox_id"));
	auto_json json_object *note = read_live_note(call, err);

	if (note == NULL)
		return -1;
	js_set(call->params, JS_REF("sandbox_id", js_get(note, "inner")));

	int status = remote_relay(js_as_text(id), call, err);
	js_set(call->params, JS_REF("sandbox_id", id));
	return status < 0 ? explain(call, note, err) : 0;
}

int
sandbox_port_url(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *note = read_live_note(call, err);

	if (note == NULL)
		return -1;
	if (remote_port_url(sandbox_id_of(call), cloud_text(note, "inner"), "hetzner", call, err) < 0)
		return explain(call, note, err);
	return 0;
}

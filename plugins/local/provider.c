/* The local provider.  It holds no sandbox of its own: each call finds its keeper or guest through a socket. */
#include <pthread.h>

#include "plugins/guest/outpost.h"
#include "plugins/guest/page.h"
#include "plugins/guest/relay.h"
#include "plugins/local/creator.h"
#include "plugins/local/doctor.h"
#include "plugins/local/sibling.h"
#include "plugins/local/snapshots.h"

#define SWEEP_PERIOD_S 3600
#define KEEPER_TRIES 3 /* a keeper that is being killed can break two links */

static struct state state;

static void *
sweep_now_and_then(void *)
{
	for (;; sleep(SWEEP_PERIOD_S)) {
		state_sweep(&state);
		snapshots_tidy(false);
	}
	return NULL;
}

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	pthread_t sweeper;

	sibling_prefer_nursery(data_dir);
	if (state_open(&state, data_dir, err) < 0 || creator_configure(config, data_dir, &state, err) < 0)
		return -1;
	if ((errno = pthread_create(&sweeper, NULL, sweep_now_and_then, NULL)) != 0)
		return error_errno(err, ABX_PROVIDER, "cannot start a thread");
	return 0;
}

/* ABX_CONNECTION if nothing listens there. */
static int
connect_to(const char *id, const char *socket, struct epp_call *call, struct link *link, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", id, socket);

	if (!state_id_valid(id))
		return error_set(err, ABX_CONNECTION, "not an id");
	*link = (struct link){ .fd = link_connect(state.sandboxes, path), .cancel_fd = call->cancel_fd };
	if (link->fd >= 0)
		return 0;
	return error_errno(err, errno == ENOENT || errno == ECONNREFUSED ? ABX_CONNECTION : ABX_PROVIDER,
	    "cannot reach the sandbox %s", id);
}

/* A broken link does not prove that the sandbox has ended; only a dead socket does.  Every method is safe to repeat. */
static json_object *
ask_keeper_on(struct link *link, const char *id, const char *method, json_object *params, struct epp_call *call,
    struct abx_error *err)
{
	for (int tries = 1; connect_to(id, STATE_KEEPER_SOCKET, call, link, err) == 0; tries++) {
		json_object *record = link_call(link, method, params, err);

		if (record != NULL || err->code != ABX_CONNECTION || tries == KEEPER_TRIES)
			return record;
		link_close(link);
	}
	if (err->code == ABX_CONNECTION) {
		if (state_id_valid(id))
			state_reclaim(&state, id);
		state_not_found(&state, id, err);
	}
	return NULL;
}

static json_object *
ask_keeper(const char *id, const char *method, json_object *params, struct epp_call *call, struct abx_error *err)
{
	auto_link struct link link = LINK_NONE;

	return ask_keeper_on(&link, id, method, params, call, err);
}

static int
read_id(struct epp_call *call, const char **ret_id, struct abx_error *err)
{
	return js_read(call->params, err, JS_FIELD("sandbox_id", ret_id, .required = true));
}

static int
call_keeper(struct epp_call *call, struct abx_error *err)
{
	const char *id, *method = streq(call->method, "sandbox.connect") ? "sandbox.get" : call->method;

	if (read_id(call, &id, err) < 0)
		return -1;
	return (call->result = ask_keeper(id, method, call->params, call, err)) != NULL ? 0 : -1;
}

static int
kill_sandbox(struct epp_call *call, struct abx_error *err)
{
	if (call_keeper(call, err) < 0 && err->code != ABX_NO_SANDBOX)
		return -1;
	snapshots_tidy(false);
	return 0;
}

static int
take_checkpoint(struct epp_call *call, struct abx_error *err)
{
	auto_link struct link keeper = LINK_NONE;
	const char *id;

	if (read_id(call, &id, err) < 0)
		return -1;

	auto_json json_object *held = ask_keeper_on(&keeper, id, "hold", NULL, call, err);
	return held == NULL ? -1 : snapshots_checkpoint(call, held, &keeper, err);
}

static int
examine_host(struct epp_call *call, struct abx_error *err)
{
	return doctor_run(call, kill_sandbox, err);
}

static int
call_guest(struct epp_call *call, struct abx_error *err)
{
	auto_link struct link link = LINK_NONE;
	struct abx_error gone;
	const char *id;

	if (read_id(call, &id, err) < 0)
		return -1;
	if (connect_to(id, STATE_GUEST_SOCKET, call, &link, err) == 0 && relay_call(&link, call, err) == 0)
		return 0;
	if (err->code != ABX_CONNECTION)
		return -1;

	/* The keeper knows whether the link broke because the sandbox has ended or is paused. */
	auto_json json_object *record = ask_keeper(id, "sandbox.get", NULL, call, &gone);
	if (record == NULL && gone.code == ABX_NO_SANDBOX)
		*err = gone;
	if (streq(js_as_text(js_get(record, "status")), "paused")) {
		error_set(err, ABX_BAD_VALUE, "the sandbox %s is paused", id);
		error_suggest(err, "Resume it first, with `abx sandbox resume`.");
	}
	return -1;
}

static int
list_sandboxes(struct epp_call *call, struct abx_error *err)
{
	auto_strv struct strv ids = { 0 };
	auto_json json_object *records = js_array();

	if (strv_list_folder(&ids, state.sandboxes, ".") < 0)
		return error_errno(err, ABX_PROVIDER, "cannot list the sandboxes");
	for (size_t i = 0; i < ids.count; i++) {
		json_object *record = ask_keeper(ids.items[i], "sandbox.get", NULL, call, err);

		if (record != NULL)
			js_append(records, record);
		else if (err->code != ABX_NO_SANDBOX)
			return -1;
	}
	return page_answer(call, records, err);
}

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = creator_create },
		{ "sandbox.get", .run = call_keeper },
		{ "sandbox.connect", .run = call_keeper },
		{ "sandbox.set_timeout", .run = call_keeper },
		{ "sandbox.pause", .run = call_keeper },
		{ "sandbox.resume", .run = call_keeper },
		{ "ports.url", .run = call_keeper },
		{ "sandbox.kill", .run = kill_sandbox },
		{ "sandbox.list", .run = list_sandboxes },
		{ "checkpoint.create", .run = take_checkpoint },
		{ "checkpoint.list", .run = snapshots_list },
		{ "checkpoint.delete", .run = snapshots_delete },
		{ "template.import", .run = snapshots_import },
		{ "template.list", .run = snapshots_list },
		{ "template.delete", .run = snapshots_delete },
		{ "provider.prune", .run = snapshots_prune },
		{ "provider.doctor", .run = examine_host },
		GUEST_METHODS(call_guest),
		{ 0 },
	};
	static const struct epp_provider provider = { "local", PACKAGE_VERSION, configure, methods };

	outpost_main(argc, argv, &provider);
	epp_serve(&provider);
}

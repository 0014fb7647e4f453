/*
 * abx-keeper: the life of one local sandbox, from outside it.  The provider talks to it on stdin, a socket:
 * "build" makes the sandbox, and "claim" starts its clock.  Until the claim it ends with that socket; from then
 * on it needs no provider or engine, and answers any provider on a socket of its own.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "epp/base64.h"
#include "epp/tree.h"
#include "plugins/guest/gate.h"
#include "plugins/guest/link.h"
#include "plugins/local/freezer.h"
#include "plugins/local/jail.h"
#include "plugins/local/network.h"
#include "plugins/local/overlay.h"
#include "plugins/local/state.h"
#include "plugins/local/store.h"

#define HOLDS_MAX 64

static struct {
	struct state state;
	char id[STATE_ID_LENGTH + 1];
	int dir, listener, deadline, signals, guest_fd;
	pid_t guest;
	struct cgroups cgroups;
	struct freezer freezer;
	struct gates gates;
	struct layer image, delta;
	char *folder; /* that holds the writable root */
	uid_t helpers_user;
	int holds[HOLDS_MAX]; /* links, while any of which is open the sandbox stands still */
	size_t hold_count;
	bool frozen;
	struct link *caller;
	json_object *origin, *record;
	json_object *answer; /* set by a method that answers something other than the record */
} sandbox = { .dir = -1, .listener = -1, .image.dir = -1, .delta.dir = -1 };

static int
read_spec(json_object *params, struct spec *spec, struct abx_error *err)
{
	struct js_bytes filter;
	json_object *origin = js_get(params, "origin");

	if (js_read(params, err, JS_FIELD("data_dir", &spec->data_dir, .required = true),
		JS_FIELD("guest", &spec->guest, .required = true), JS_FIELD("storage", &spec->storage),
		JS_FIELD("hidden", &spec->hidden, .shape = JS_STRINGS),
		JS_FIELD("filter", &filter, .required = true)) < 0 ||
	    js_read(origin, err, JS_FIELD("image", &spec->image), JS_FIELD("delta", &spec->delta),
		JS_FIELD("cpu", &spec->cpu), JS_FIELD("memory", &spec->memory_mb)) < 0 ||
	    ids_from_json(js_get(origin, "ids"), &spec->ids, err) < 0)
		return -1;
	return base64_parse(&spec->filter, filter.data, filter.len)
	    ? 0
	    : error_set(err, ABX_BAD_VALUE, "\"filter\" is not base64");
}

static int
make_folder(const char *name)
{
	auto_free char *path = xformat("%s/%s", sandbox.folder, name);

	return mkdir(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int
make_work_folder(const struct spec *spec)
{
	auto_fd int work = make_folder(OVERLAY_WORK);

	return work < 0 ? -1 : ids_give(&spec->ids, work, spec_owner(spec));
}

/* The root is open to the sandbox's user, so it lies in a folder that is closed to the host's other users. */
static int
make_root(const struct spec *spec, struct abx_error *err)
{
	int root = -1;

	sandbox.folder = spec->storage != NULL ? xformat("%s/%s", spec->storage, sandbox.id)
					       : xformat("%s/sandboxes/%s", spec->data_dir, sandbox.id);
	if ((spec->storage == NULL ||
		(symlinkat(sandbox.folder, sandbox.dir, STATE_STORAGE_LINK) == 0 &&
		    mkdir(sandbox.folder, 0700) == 0)) &&
	    (!spec_is_layered(spec) || make_work_folder(spec) == 0))
		root = make_folder("root");
	return root < 0 ? error_errno(err, ABX_CREATION, "cannot make the sandbox's root in %s",
			      spec->storage != NULL ? spec->storage : "the abx home")
			: root;
}

static int
lock_layers(const struct spec *spec, struct abx_error *err)
{
	if ((spec->image != NULL && store_open_id(spec->data_dir, spec->image, &sandbox.image, err) < 0) ||
	    (spec->delta != NULL && store_open_id(spec->data_dir, spec->delta, &sandbox.delta, err) < 0))
		return -1;
	return 0;
}

static int
build(json_object *params, struct spec *spec, struct abx_error *err)
{
	if (read_spec(params, spec, err) < 0 || lock_layers(spec, err) < 0 ||
	    state_open(&sandbox.state, spec->data_dir, err) < 0 ||
	    (sandbox.dir = state_create(&sandbox.state, sandbox.id, err)) < 0 ||
	    cgroups_create(&sandbox.cgroups, spec, sandbox.id, sandbox.dir, err) < 0)
		return -1;

	auto_fd int root = make_root(spec, err);
	if (root < 0)
		return -1;

	auto_fd int listener = link_listen(sandbox.dir, STATE_GUEST_SOCKET);
	if (listener < 0)
		return error_errno(err, ABX_CREATION, "cannot make the guest's socket");
	if ((sandbox.guest = jail_start(spec, &sandbox.cgroups, root, listener, err)) < 0)
		return -1;
	if (chdir("/") < 0 || (sandbox.guest_fd = pidfd_open(sandbox.guest, 0)) < 0 ||
	    (sandbox.deadline = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC)) < 0)
		return error_errno(err, ABX_CREATION, "cannot watch the sandbox");
	sandbox.record = js_object(JS_STR("sandbox_id", sandbox.id), JS_STR("status", "running"));
	sandbox.helpers_user = spec->ids.own == IDS_NONE ? SANDBOX_UID : (uid_t)spec->ids.own;
	return 0;
}

static int
handle_build(json_object *params, struct abx_error *err)
{
	struct spec spec = { 0 };
	int status = build(params, &spec, err);

	buf_release(&spec.filter);
	return status;
}

static int
set_deadline(json_object *params, int64_t now_ms, struct abx_error *err)
{
	int64_t timeout = EPP_LIFETIME_DEFAULT_S;

	if (js_read(params, err, JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0)
		return -1;

	int64_t end_ms = now_ms + timeout * 1000;
	struct itimerspec when = { .it_value = { end_ms / 1000, end_ms % 1000 * 1000000 } };
	if (timerfd_settime(sandbox.deadline, TFD_TIMER_ABSTIME, &when, NULL) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot set the sandbox's deadline");
	js_set(sandbox.record, JS_STR("expires_at", iso_time_format(end_ms).text));
	return 0;
}

static int
handle_claim(json_object *params, struct abx_error *err)
{
	if (network_start(js_get(params, "network"), sandbox.guest, sandbox.helpers_user, err) < 0)
		return -1;

	/* No sandbox was listed, so someone may well have cleaned the storage out from under this spare. */
	bool layered = sandbox.image.dir >= 0 || sandbox.delta.dir >= 0;
	auto_free char *sign = xformat("%s/%s", sandbox.folder, layered ? OVERLAY_WORK "/work" : "root/usr");
	if (access(sign, F_OK) < 0)
		return error_errno(err, ABX_CREATION, "the sandbox's storage has gone");

	int64_t now_ms = wall_ms();
	sandbox.origin = js_ref(js_get(params, "origin"));
	js_set(sandbox.record, JS_REF("template", js_get(sandbox.origin, "template")),
	    JS_REF("cpu", js_get(sandbox.origin, "cpu")), JS_REF("memory", js_get(sandbox.origin, "memory")),
	    JS_REF("metadata", js_get(params, "metadata")), JS_STR("created_at", iso_time_format(now_ms).text));
	if (set_deadline(params, now_ms, err) < 0)
		return -1;
	sandbox.listener = link_listen(sandbox.dir, STATE_KEEPER_SOCKET);
	return sandbox.listener < 0 ? error_errno(err, ABX_CREATION, "cannot make the keeper's socket") : 0;
}

/* Callers learn of the end from the sockets, so the reason is noted first.  With the guest, all its namespace dies. */
static int
tear_down(const char *reason, struct abx_error *err)
{
	if (sandbox.dir < 0)
		return 0;
	if (reason != NULL)
		state_note_end(&sandbox.state, sandbox.id, reason);
	unlinkat(sandbox.dir, STATE_KEEPER_SOCKET, 0);
	close_at(&sandbox.listener);
	while (sandbox.hold_count > 0)
		close(sandbox.holds[--sandbox.hold_count]);
	gates_close(&sandbox.gates);
	network_stop();
	if (sandbox.guest > 0) {
		kill(sandbox.guest, SIGKILL);
		waitpid(sandbox.guest, NULL, 0);
	}

	layer_close(&sandbox.image);
	layer_close(&sandbox.delta);

	auto_fd int dir = take_fd(&sandbox.dir);
	return state_remove(&sandbox.state, sandbox.id, dir, err);
}

static int
handle_get(json_object *, struct abx_error *)
{
	return 0;
}

static int
handle_set_timeout(json_object *params, struct abx_error *err)
{
	return set_deadline(params, wall_ms(), err);
}

static int
handle_kill(json_object *, struct abx_error *err)
{
	return tear_down(NULL, err);
}

static bool
is_paused(void)
{
	return streq(js_as_string(js_get(sandbox.record, "status")), "paused");
}

/* The guest's socket is put away meanwhile, so that a call fails at once instead of waiting for a frozen guest. */
static int
set_paused(bool paused, struct abx_error *err)
{
	const char *names[] = { STATE_GUEST_SOCKET, STATE_GUEST_SOCKET ".paused" };

	if (paused != is_paused() && renameat(sandbox.dir, names[!paused], sandbox.dir, names[paused]) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot rename the guest's socket");
	js_set(sandbox.record, JS_STR("status", paused ? "paused" : "running"));
	return 0;
}

static int
set_frozen(bool frozen, struct abx_error *err)
{
	if (frozen != sandbox.frozen &&
	    (frozen ? freezer_pause(&sandbox.freezer, &sandbox.cgroups, sandbox.guest, sandbox.id, sandbox.dir, err)
		    : freezer_resume(&sandbox.freezer, err)) < 0)
		return -1;
	sandbox.frozen = frozen;
	return 0;
}

static int
handle_pause(json_object *, struct abx_error *err)
{
	struct abx_error ignored;

	if (set_paused(true, err) == 0 && set_frozen(true, err) == 0)
		return 0;
	set_paused(false, &ignored);
	return -1;
}

static int
handle_resume(json_object *, struct abx_error *err)
{
	return set_frozen(sandbox.hold_count > 0, err) < 0 ? -1 : set_paused(false, err);
}

/* For a checkpoint.  Unlike a pause it ends with the caller's link, so a provider that dies leaves nothing frozen. */
static int
handle_hold(json_object *, struct abx_error *err)
{
	auto_free char *root = xformat("%s/root", sandbox.folder);
	auto_fd int hold = fcntl(sandbox.caller->fd, F_DUPFD_CLOEXEC, 0);

	if (hold < 0 || sandbox.hold_count == HOLDS_MAX)
		return error_set(err, ABX_QUOTA, "%zu checkpoints of the sandbox are under way", sandbox.hold_count);
	if (set_frozen(true, err) < 0)
		return -1;
	sandbox.holds[sandbox.hold_count++] = take_fd(&hold);
	sandbox.answer = js_object(JS_STR("root", root), JS_REF("origin", sandbox.origin));
	return 0;
}

static int
handle_port_url(json_object *params, struct abx_error *err)
{
	struct gate_route route = { "local", sandbox.id, link_connect, sandbox.dir, STATE_GUEST_SOCKET };

	return (sandbox.answer = gates_open(&sandbox.gates, &route, params, err)) != NULL ? 0 : -1;
}

struct method {
	const char *name;
	int (*handle)(json_object *params, struct abx_error *err);
};

static const struct method claimed_methods[] = {
	{ "sandbox.get", handle_get },
	{ "sandbox.set_timeout", handle_set_timeout },
	{ "sandbox.kill", handle_kill },
	{ "sandbox.pause", handle_pause },
	{ "sandbox.resume", handle_resume },
	{ "ports.url", handle_port_url },
	{ "hold", handle_hold },
	{ 0 },
};

static int
answer_request(struct link *link, const struct method *methods)
{
	struct abx_error err, ignored;
	json_object *params;
	const char *name;
	auto_json json_object *request = link_receive_request(link, &name, &params, &err);

	while (request != NULL && methods->name != NULL && !streq(methods->name, name))
		methods++;

	int status = -1;
	sandbox.caller = link;
	if (request != NULL && methods->name == NULL)
		error_set(&err, ABX_UNSUPPORTED, "this sandbox's keeper has no method %s", name);
	else if (request != NULL)
		status = methods->handle(params, &err);
	/* A create that fails has cleaned up by the time that its caller hears of it. */
	if (status < 0 && sandbox.listener < 0)
		tear_down(NULL, &ignored);
	sandbox.caller = NULL;
	if (link_send_answer(link, sandbox.answer != NULL ? sandbox.answer : sandbox.record, status < 0 ? &err : NULL) <
	    0)
		status = -1;
	js_release(&sandbox.answer);
	return status;
}

/* Returns why the sandbox must end, or NULL once it has been killed. */
static char *
keep(void)
{
	enum { DEADLINE, GUEST, SIGNALS, NETWORK, LAST_HOLD, LISTENER };
	struct abx_error err;

	while (sandbox.dir >= 0) {
		struct pollfd fds[] = {
			[DEADLINE] = { .fd = sandbox.deadline, .events = POLLIN },
			[GUEST] = { .fd = sandbox.guest_fd, .events = POLLIN },
			[SIGNALS] = { .fd = sandbox.signals, .events = POLLIN },
			[NETWORK] = { .fd = network_fd(), .events = POLLIN },
			[LAST_HOLD] = { .fd = sandbox.hold_count > 0 ? sandbox.holds[sandbox.hold_count - 1] : -1,
			    .events = POLLIN },
			[LISTENER] = { .fd = sandbox.listener, .events = POLLIN },
		};

		poll(fds, countof(fds), -1);
		if (fds[DEADLINE].revents != 0)
			return xformat("expired at %s", js_as_string(js_get(sandbox.record, "expires_at")));
		if (fds[GUEST].revents != 0)
			return xstrdup("ended when its first process was killed, perhaps for lack of memory");
		if (fds[SIGNALS].revents != 0)
			return xstrdup("ended when its keeper was told to stop");
		if (fds[NETWORK].revents != 0 && network_tend(&err) < 0)
			return xformat("ended when its network failed: %.800s", err.msg);
		if (fds[LAST_HOLD].revents != 0) {
			close(sandbox.holds[--sandbox.hold_count]);
			if (set_frozen(sandbox.hold_count > 0 || is_paused(), &err) < 0)
				return xformat("ended when it could not go on after a checkpoint: %.800s", err.msg);
		}

		/* A caller that stalls cannot hold the keeper past the deadline. */
		auto_link struct link link = { .fd =
						   accept4(sandbox.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC),
			.cancel_fd = sandbox.deadline };
		if (link.fd >= 0)
			answer_request(&link, claimed_methods);
	}
	return NULL;
}

static int
await_claim(void)
{
	static const struct method first[] = { { "build", handle_build }, { 0 } },
				   second[] = { { "claim", handle_claim }, { 0 } };
	auto_link struct link provider = { .fd = STDIN_FILENO, .cancel_fd = sandbox.signals };

	return answer_request(&provider, first) < 0 ? -1 : answer_request(&provider, second);
}

int
main(void)
{
	struct abx_error err;
	sigset_t stops;

	umask(022);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGHUP);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	/* Nobody would know of a sandbox whose claim could not be answered. */
	if ((sandbox.signals = signalfd(-1, &stops, SFD_CLOEXEC)) < 0 || await_claim() < 0) {
		tear_down(NULL, &err);
		return 1;
	}

	auto_free char *reason = keep();
	return tear_down(reason, &err) < 0;
}

#include "plugins/guest/tether.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "epp/tree.h"
#include "plugins/guest/tether_process.h"

#define NAME_BYTES 16
#define START_ATTEMPTS 3
#define RESUME_ATTEMPTS 4
#define RESUME_PAUSE_US 50000

/* Constant once configured. */
static struct {
	char *config, *data_dir, *folder;
} settings;

struct socket_name {
	char text[BASE16_ENCODE_LENGTH(NAME_BYTES) + 1];
};

int
tether_configure(json_object *config, const char *data_dir, struct abx_error *)
{
	auto_json json_object *sorted = config != NULL ? js_sorted(config) : js_object();

	settings.config = xstrdup(js_print(sorted, NULL));
	settings.data_dir = xstrdup(data_dir);
	settings.folder = xformat("%s/tethers", data_dir);
	return 0;
}

/* The options are part of the name, so that no account borrows the stream of another. */
static struct socket_name
name_for(const char *place)
{
	struct socket_name name = { "" };
	uint8_t digest[NAME_BYTES];
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(settings.config), (const uint8_t *)settings.config);
	sha256_update(&hash, strlen(place), (const uint8_t *)place);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(name.text, sizeof(digest), digest);
	return name;
}

/* Its first process leaves at once, so that the provider has no child to wait for later. */
static int
spawn(int orders, int listener)
{
	char *argv[] = { program_invocation_short_name, TETHER_ARGUMENT, NULL };
	pid_t pid =
	    spawn_helper(&(struct spawn){ "/proc/self/exe", argv, environ, orders, listener, .own_session = true });

	if (pid < 0)
		return -1;
	waitpid(pid, NULL, 0);
	return 0;
}

static int
start(const char *place, const char *name, int listener, struct abx_error *err)
{
	auto_json json_object *orders =
	    js_object(JS_OWN("config", js_parse(settings.config, strlen(settings.config), err)),
		JS_STR("data_dir", settings.data_dir), JS_STR("folder", settings.folder), JS_STR("name", name),
		JS_STR("place", place));
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot start a tether");

	auto_link struct link link = { .fd = ends[0], .cancel_fd = -1 };
	int status = spawn(ends[1], listener);
	close_at(&ends[1]);
	return status < 0 ? error_errno(err, ABX_PROVIDER, "cannot start a tether")
			  : link_send_request(&link, "start", orders, err);
}

static int
open_folder(void)
{
	int dir = open(settings.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 && tree_make(AT_FDCWD, settings.folder, 0700) == 0)
		dir = open(settings.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return dir;
}

/* A connection to the place's tether.  The socket listens before the tether runs, so callers simply queue there. */
static int
dial(const char *place, struct abx_error *err)
{
	struct socket_name name = name_for(place);
	auto_fd int dir = open_folder();
	auto_fd int fd = dir < 0 ? -1 : link_connect(dir, name.text);

	if (fd >= 0)
		return take_fd(&fd);
	if (dir < 0 || flock(dir, LOCK_EX) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot use %s", settings.folder);

	auto_fd int listener = -1;
	if ((fd = link_connect(dir, name.text)) < 0 && (errno == ENOENT || errno == ECONNREFUSED)) {
		unlinkat(dir, name.text, 0);
		if ((listener = link_listen(dir, name.text)) >= 0)
			fd = link_connect(dir, name.text);
	}
	if (fd < 0)
		error_errno(err, ABX_PROVIDER, "cannot reach a tether in %s", settings.folder);
	flock(dir, LOCK_UN);
	return fd < 0 || (listener >= 0 && start(place, name.text, listener, err) < 0) ? -1 : take_fd(&fd);
}

/* A tether that is just leaving hangs up without having done anything, and the next attempt starts another. */
static json_object *
ask(const char *place, const char *method, json_object *params, struct link *link, struct abx_error *err)
{
	for (int attempt = 1;; attempt++) {
		close_at(&link->fd);
		if ((link->fd = dial(place, err)) < 0)
			return NULL;
		if (link_send_request(link, method, params, err) == 0 && link_receive(link, err) >= 0)
			return link_frame_answer(link, err);
		if (attempt == START_ATTEMPTS || link_is_cancelled(link))
			return NULL;
	}
}

int
tether_connect(struct tether_target target, int cancel_fd, struct link *ret_link, struct abx_error *err)
{
	auto_json json_object *params = js_object(JS_STR("socket", target.socket));

	*ret_link = (struct link){ .fd = -1, .cancel_fd = cancel_fd };

	auto_json json_object *connected = ask(target.place, "connect", params, ret_link, err);
	return connected != NULL ? 0 : -1;
}

/* Whether a call that failed so has lost its link, rather than been answered or given up. */
static bool
has_broken(const struct link *link, const struct abx_error *err)
{
	return err->code == ABX_CONNECTION && !link_is_cancelled(link);
}

/* A link anew, after a pause in which the backend can learn that the sandbox has ended.  If so, err says why. */
static int
reconnect(struct tether_target target, struct link *link, struct abx_error *err)
{
	struct abx_error why = { 0 };

	link_close(link);
	usleep(RESUME_PAUSE_US);
	if (tether_connect(target, link->cancel_fd, link, &why) == 0)
		return 0;
	if (why.code == ABX_NO_SANDBOX)
		*err = why;
	return -1;
}

json_object *
tether_call(struct tether_target target, const char *method, json_object *params, int cancel_fd, struct abx_error *err)
{
	auto_link struct link link = LINK_NONE;

	if (tether_connect(target, cancel_fd, &link, err) < 0)
		return NULL;

	json_object *result = link_call(&link, method, params, err);
	if (result == NULL && has_broken(&link, err))
		reconnect(target, &link, err);
	return result;
}

int
tether_relay(struct tether_target target, struct epp_call *call, struct abx_error *err)
{
	auto_link struct link link = LINK_NONE;
	struct relay_progress progress = { 0 };

	if (tether_connect(target, call->cancel_fd, &link, err) < 0)
		return -1;
	for (int attempt = 0; relay_resumable(&link, call, &progress, err) < 0; attempt++) {
		if (progress.advanced)
			attempt = 0;
		if (!has_broken(&link, err) || reconnect(target, &link, err) < 0 || !progress.can_resume ||
		    attempt == RESUME_ATTEMPTS)
			return -1;
	}
	return 0;
}

int
tether_relay_to_main(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (js_read(call->params, err, JS_FIELD("sandbox_id", &id, .required = true)) < 0)
		return -1;
	return tether_relay((struct tether_target){ id, TETHER_MAIN }, call, err);
}

int
tether_port_url(struct tether_target target, const char *provider_id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *params = js_copy(call->params);
	auto_link struct link link = { .fd = -1, .cancel_fd = call->cancel_fd };

	js_set(params, JS_STR("socket", target.socket), JS_STR("provider_id", provider_id));
	return (call->result = ask(target.place, "ports.url", params, &link, err)) != NULL ? 0 : -1;
}

void
tether_close_ports(struct tether_target target)
{
	auto_json json_object *params = js_object(JS_STR("socket", target.socket));
	auto_fd int dir = open_folder();
	auto_link struct link link = { .fd = link_connect(dir, name_for(target.place).text), .cancel_fd = -1 };
	struct abx_error none_are_open;
	json_object *closed = link.fd < 0 ? NULL : link_call(&link, "ports.close", params, &none_are_open);

	js_release(&closed);
}

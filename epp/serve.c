/*
 * The runtime's threads take turns at stdin.  The one that reads a slow call gives up its turn and runs the call
 * itself, so no hand-over stands between a request and its work.  The next thread wakes only once there is more to
 * read.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "epp/call.h"

#define REQUEST_MAX GIB /* a plain host sends a whole file in one line */
#define READ_SIZE (64 * KIB)
#define COPY_SIZE (16 * KIB)
#define IDLE_THREADS_MAX 8
#define THREAD_STACK_SIZE (512 * KIB)

static const struct epp_provider *provider;
static bool configured;
static json_object *handshake;

static pthread_mutex_t input_lock = PTHREAD_MUTEX_INITIALIZER;
static struct lines input;
static atomic_int idle_threads;       /* waiting for a turn, or about to */
static int turn_poller, always_ready; /* idle threads sleep on the first, which wakes one for each offer */

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static int output_fd;

static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, call) calls;

static int
send_message(json_object *message)
{
	auto_buf struct buf line = { 0 };

	js_write(&line, message);
	if (line.len > EPP_LINE_MAX)
		return -1;
	buf_add_byte(&line, '\n');
	pthread_mutex_lock(&output_lock);
	if (write_all(output_fd, line.data, line.len) < 0)
		_exit(0); /* the host has gone */
	pthread_mutex_unlock(&output_lock);
	return 0;
}

void
serve_notify(const char *method, json_object *params)
{
	auto_json json_object *message =
	    js_object(JS_STR("jsonrpc", "2.0"), JS_STR("method", method), JS_OWN("params", params));

	send_message(message);
}

static void
answer(struct call *call, const struct abx_error *err)
{
	auto_json json_object *message = js_object(JS_STR("jsonrpc", "2.0"), JS_INT("id", call->id));
	json_object *result = call->public.result;
	struct abx_error too_long;

	if (err != NULL)
		js_set(message, JS_OWN("error", epp_error_to_json(err)));
	else
		js_set(message, JS_OWN("result", result != NULL ? js_ref(result) : js_object()));
	call->answered = true;
	if (send_message(message) < 0) {
		error_set(&too_long, ABX_PROVIDER, "the answer to %s is over EPP/1's limit of %zu MiB",
		    call->public.method, EPP_LINE_MAX / MIB);
		answer(call, &too_long);
	}
}

static void
answer_early(struct call *call, const struct abx_error *err)
{
	bool is_carried = call->carrier != NULL && call->carrier->answer != NULL;

	(is_carried ? call->carrier->answer : answer)(call, err);
	call->answered = true;
}

void
epp_answer(struct epp_call *call)
{
	answer_early(call_of(call), NULL);
}

void
epp_answer_error(struct epp_call *call, const struct abx_error *err)
{
	if (!call_of(call)->answered)
		answer_early(call_of(call), err);
}

const struct epp_method *
serve_find(const char *name)
{
	for (const struct epp_method *method = provider->methods; method->name != NULL; method++)
		if (streq(method->name, name))
			return method;
	return NULL;
}

static const struct epp_method *find_method(const char *name);

static bool
has_method(const char *name)
{
	return find_method(name) != NULL;
}

json_object *
epp_handshake(void)
{
	return handshake;
}

static int
initialize(struct epp_call *call, struct abx_error *err)
{
	const char *data_dir = "";
	json_object *config = NULL;

	if (js_read(call->params, err, JS_FIELD("config", &config, .shape = JS_OBJECT),
		JS_FIELD("data_dir", &data_dir)) < 0)
		return -1;
	handshake = call->params;
	if (!configured && provider->configure != NULL && provider->configure(config, data_dir, err) < 0)
		return -1;
	configured = true;

	uint64_t capabilities = epp_capabilities_from_methods(has_method);
	auto_json json_object *operations = epp_operations_from_methods(has_method);
	json_object *hosted = js_get(js_get(call->params, "manifest"), "operations");
	call->result = js_object(JS_STR("protocol", EPP_PROTOCOL),
	    JS_OWN("plugin", js_object(JS_STR("name", provider->name), JS_STR("version", provider->version))),
	    JS_OWN("features", epp_capability_names(capabilities & EPP_FEATURES)),
	    JS_OWN("extensions", epp_capability_names(capabilities & EPP_EXTENSIONS)),
	    JS_INT("operation_contract_version", EPP_CONTRACT_VERSION),
	    JS_OWN("operations", js_ref(hosted) ?: js_object(JS_REF("cli", operations), JS_REF("python", operations))),
	    JS_OWN("workflow_inputs", js_strings(JS_CHOICES("managed"))),
	    JS_OWN("startup_modes", js_strings(JS_CHOICES("exec", "none"))));
	return 0;
}

static int
acknowledge(struct epp_call *, struct abx_error *)
{
	return 0;
}

static const struct epp_method *
find_method(const char *name)
{
	static const struct epp_method built_in[] = {
		{ "initialize", initialize, .quick = true },
		{ "shutdown", acknowledge, .quick = true },
		{ "$/ping", acknowledge, .quick = true },
	};
	const struct epp_method *own = serve_find(name);

	for (size_t i = 0; own == NULL && i < countof(built_in); i++)
		if (streq(built_in[i].name, name))
			return &built_in[i];
	return own ?: plain_find(name) ?: serve_find(EPP_ANY_METHOD);
}

static void
handle_notification(const char *method, json_object *params)
{
	struct abx_error ignored;
	struct call *call;
	int64_t id, bytes = -1;

	if (js_read(params, &ignored, JS_FIELD("id", &id, .required = true), JS_FIELD("bytes", &bytes)) < 0)
		return;
	pthread_mutex_lock(&calls_lock);
	LIST_FOREACH (call, &calls, entry) {
		if (call->id == id && streq(method, "$/cancel")) {
			call->cancelled = true;
			eventfd_write(call->public.cancel_fd, 1);
		} else if (call->id == id && streq(method, "$/sent")) {
			call->sent = bytes;
			eventfd_write(call->sent_fd, 1);
		}
	}
	pthread_mutex_unlock(&calls_lock);
}

/* Fill call from the next request, handling notifications on the way.  The caller holds input_lock. */
static void
read_request(struct call *call)
{
	for (;;) {
		struct abx_error err;
		size_t len;
		const char *line = lines_next(&input, &len);

		if (line == NULL) {
			if (input.pending.len > REQUEST_MAX)
				errx(1, "a request is over %zu MiB", REQUEST_MAX / MIB);
			if (buf_read(&input.pending, STDIN_FILENO, READ_SIZE) <= 0)
				exit(0);
			continue;
		}
		if (strspn(line, " \t\r") == len)
			continue;

		auto_json json_object *message = js_parse(line, len, &err);
		*call = (struct call){ .public.cancel_fd = -1, .sent_fd = -1, .sent = -1 };
		if (message == NULL ||
		    js_read(message, &err, JS_FIELD("method", &call->public.method, .required = true),
			JS_FIELD("params", &call->public.params, .shape = JS_OBJECT), JS_FIELD("id", &call->id)) < 0)
			errx(1, "bad request: %s", err.msg);
		if (js_has(message, "id")) {
			call->request = take(&message);
			return;
		}
		handle_notification(call->public.method, call->public.params);
	}
}

static void
finish(struct call *call, const struct abx_error *err)
{
	if (!call->answered)
		answer(call, err);
	js_release(&call->public.result);
	js_release(&call->request);
	close_at(&call->public.cancel_fd);
	close_at(&call->sent_fd);
}

static void *take_turns(void *);

/* Make the call cancellable, and see that another thread is ready to read. */
static int
prepare_to_block(struct call *call, struct abx_error *err)
{
	pthread_attr_t attributes;
	pthread_t thread;

	call->public.cancel_fd = eventfd(0, EFD_CLOEXEC);
	call->has_input = js_has(js_get(call->public.params, "pipes"), epp_channel_names[EPP_IN]);
	if (call->public.cancel_fd < 0 || (call->has_input && (call->sent_fd = eventfd(0, EFD_CLOEXEC)) < 0))
		return error_errno(err, ABX_QUOTA, "the provider cannot take another call");

	if (idle_threads == 0) {
		pthread_attr_init(&attributes);
		pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
		pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
		errno = pthread_create(&thread, &attributes, take_turns, NULL);
		pthread_attr_destroy(&attributes);
		if (errno != 0)
			return error_errno(err, ABX_QUOTA, "the provider cannot start a thread");
		idle_threads++;
	}
	pthread_mutex_lock(&calls_lock);
	LIST_INSERT_HEAD(&calls, call, entry);
	pthread_mutex_unlock(&calls_lock);
	return 0;
}

/* Answer quick calls until a slow one comes. */
static const struct epp_method *
await_slow_call(struct call *call)
{
	for (;;) {
		struct abx_error err;
		int status;

		read_request(call);

		const struct epp_method *method = find_method(call->public.method);
		if (method == NULL)
			status = error_set(&err, ABX_NO_ROUTE, "unknown method %s", call->public.method);
		else if (!configured && method->run != initialize)
			status = error_set(&err, ABX_PROTOCOL, "%s came before initialize", call->public.method);
		else if (method->quick)
			status = method->run(&call->public, &err);
		else if ((status = prepare_to_block(call, &err)) == 0)
			return method;
		finish(call, status < 0 ? &err : NULL);
	}
}

/* epoll refuses a file, which is always ready too. */
static void
offer_turn(bool has_unread)
{
	struct epoll_event once = { .events = EPOLLIN | EPOLLONESHOT };

	if (has_unread || epoll_ctl(turn_poller, EPOLL_CTL_MOD, STDIN_FILENO, &once) < 0)
		epoll_ctl(turn_poller, EPOLL_CTL_MOD, always_ready, &once);
}

static void
offer_first_turn(void)
{
	struct epoll_event once = { .events = EPOLLIN | EPOLLONESHOT };

	if ((turn_poller = epoll_create1(EPOLL_CLOEXEC)) < 0 || (always_ready = eventfd(1, EFD_CLOEXEC)) < 0 ||
	    epoll_ctl(turn_poller, EPOLL_CTL_ADD, always_ready, &(struct epoll_event){ .events = EPOLLONESHOT }) < 0)
		err(1, "cannot wait for requests");
	if (epoll_ctl(turn_poller, EPOLL_CTL_ADD, STDIN_FILENO, &once) < 0)
		offer_turn(true);
}

static void
serve_one(void)
{
	struct abx_error err;
	struct call call;

	TEMP_FAILURE_RETRY(epoll_wait(turn_poller, &(struct epoll_event){ 0 }, 1, -1));
	pthread_mutex_lock(&input_lock);
	idle_threads--;
	const struct epp_method *method = await_slow_call(&call);
	bool has_unread = input.start < input.pending.len;
	pthread_mutex_unlock(&input_lock);
	offer_turn(has_unread);

	int status = pipes_run(&call, method, &err);
	pthread_mutex_lock(&calls_lock);
	LIST_REMOVE(&call, entry);
	pthread_mutex_unlock(&calls_lock);
	finish(&call, status < 0 ? &err : NULL);
}

static void *
take_turns(void *)
{
	for (serve_one(); idle_threads < IDLE_THREADS_MAX; serve_one())
		idle_threads++;
	return NULL;
}

void
epp_serve(const struct epp_provider *served)
{
	provider = served;
	signal(SIGPIPE, SIG_IGN);

	/* A stray printf must not corrupt the protocol. */
	output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (output_fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		err(1, "cannot set stdout aside");
	offer_first_turn();
	for (;;) {
		idle_threads++;
		serve_one();
	}
}

int
epp_open(struct epp_call *public, json_object *info, struct abx_error *err)
{
	struct call *call = call_of(public);

	if (call->carrier == NULL)
		return error_set(err, ABX_BAD_VALUE, "\"pipes\" is required");
	if (call->opened)
		return error_set(err, ABX_PROTOCOL, "%s opened its streams twice", public->method);
	call->opened = true;
	return call->carrier->open(call, info, err);
}

bool
epp_has_input(struct epp_call *call)
{
	return call_of(call)->has_input;
}

static int
check_usable(struct call *call, struct abx_error *err)
{
	if (!call->opened)
		return error_set(err, ABX_PROTOCOL, "%s used its streams before opening them", call->public.method);
	return call->cancelled ? error_set(err, ABX_PROVIDER, "cancelled") : 0;
}

int
epp_write(struct epp_call *public, enum epp_channel channel, const void *bytes, size_t len, struct abx_error *err)
{
	struct call *call = call_of(public);

	return check_usable(call, err) < 0 ? -1 : call->carrier->write(call, channel, bytes, len, err);
}

int
epp_write_from(struct epp_call *public, enum epp_channel channel, int fd, size_t len, struct abx_error *err)
{
	struct call *call = call_of(public);
	char block[COPY_SIZE];

	if (check_usable(call, err) < 0)
		return -1;
	while (len > 0) {
		/* Each splice takes a slot of the pipe, however few its bytes. */
		bool copies = call->carrier->splice == NULL || len <= sizeof(block);
		ssize_t moved = copies ? read_unless(fd, block, min_size(len, sizeof(block)), public->cancel_fd)
				       : call->carrier->splice(call, channel, fd, len);

		if (moved < 0)
			return error_errno(err, ABX_CONNECTION, "the output broke off");
		if (moved == 0)
			return error_set(err, ABX_CONNECTION, "the output broke off");
		if (copies && epp_write(public, channel, block, moved, err) < 0)
			return -1;
		len -= moved;
	}
	return 0;
}

ssize_t
epp_read(struct epp_call *public, void *bytes, size_t capacity, struct abx_error *err)
{
	struct call *call = call_of(public);

	if (check_usable(call, err) < 0)
		return -1;
	return call->has_input ? call->carrier->read(call, bytes, capacity, err) : 0;
}

size_t
epp_await_input(struct epp_call *public)
{
	struct call *call = call_of(public);

	return call->opened && call->has_input && call->carrier->waiting != NULL ? call->carrier->waiting(call) : 0;
}

int
epp_read_into(struct epp_call *public, int fd, size_t len, struct abx_error *err)
{
	struct call *call = call_of(public);

	for (ssize_t moved; len > 0; len -= moved)
		if ((moved = call->carrier->splice(call, EPP_IN, fd, len)) <= 0)
			return error_errno(err, ABX_CONNECTION, "the input broke off");
	return 0;
}

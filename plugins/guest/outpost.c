#include "plugins/guest/outpost.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "epp/call.h"
#include "plugins/guest/link.h"
#include "plugins/guest/mux.h"
#include "plugins/guest/poller.h"

#define THREAD_STACK_SIZE (512 * KIB)

/* Constant once the stream has started. */
static struct {
	const struct epp_provider *provider;
	const char *data_dir;
	bool configured;
	struct abx_error failure; /* of the provider's configure */
} outpost;

struct visit {
	struct call call;
	struct link link;
	size_t input_left; /* at the end of link.frame */
	bool input_ended;
};

static struct visit *
visit_of(struct call *call)
{
	return container_of(call, struct visit, call);
}

static int
send_opened(struct call *call, json_object *info, struct abx_error *err)
{
	return link_send_json(&visit_of(call)->link, LINK_OPENED, info, err);
}

static int
send_output(struct call *call, enum epp_channel channel, const char *bytes, size_t len, struct abx_error *err)
{
	for (size_t done = 0; done < len; done += LINK_BLOCK)
		if (link_send(&visit_of(call)->link, (enum link_type)channel, bytes + done,
			min_size(len - done, LINK_BLOCK), err) < 0)
			return -1;
	return 0;
}

/* In the guest's large frames, which the other machine can splice. */
static ssize_t
pass_output(struct call *call, enum epp_channel channel, int fd, size_t len)
{
	char block[LINK_BLOCK];
	struct abx_error see_errno;
	ssize_t got = read_unless(fd, block, min_size(len, sizeof(block)), call->public.cancel_fd);

	return got > 0 && send_output(call, channel, block, got, &see_errno) < 0 ? -1 : got;
}

static ssize_t
receive_input(struct call *call, char *bytes, size_t capacity, struct abx_error *err)
{
	struct visit *visit = visit_of(call);
	const struct buf *frame = &visit->link.frame;

	while (visit->input_left == 0) {
		int type = visit->input_ended ? LINK_IN_END : link_receive(&visit->link, err);

		visit->input_ended = type == LINK_IN_END;
		if (visit->input_ended)
			return 0;
		if (type != LINK_IN)
			return type < 0 ? -1 : error_set(err, ABX_PROTOCOL, "a frame of input is out of turn");
		visit->input_left = frame->len;
	}

	size_t len = min_size(capacity, visit->input_left);
	memcpy(bytes, frame->data + frame->len - visit->input_left, len);
	visit->input_left -= len;
	return (ssize_t)len;
}

static void
send_answer(struct call *call, const struct abx_error *err)
{
	link_send_answer(&visit_of(call)->link, call->public.result, err);
}

/* Readable after a hang-up, but not for input. */
static int
watch_for_hang_up(int socket)
{
	auto_fd int fd = epoll_create1(EPOLL_CLOEXEC);

	return epoll_ctl(fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){ .events = EPOLLRDHUP }) < 0 ? -1
												       : take_fd(&fd);
}

static int
run(struct visit *visit, struct abx_error *err)
{
	struct epp_call *call = &visit->call.public;

	if ((visit->call.request = link_receive_request(&visit->link, &call->method, &call->params, err)) == NULL)
		return -1;
	if (!outpost.configured) {
		*err = outpost.failure;
		return -1;
	}
	if ((call->cancel_fd = watch_for_hang_up(visit->link.fd)) < 0)
		return error_errno(err, ABX_QUOTA, "the machine cannot take another call");
	if ((visit->call.has_input = js_has(call->params, OUTPOST_HAS_INPUT)))
		js_remove(call->params, OUTPOST_HAS_INPUT);
	for (const struct epp_method *method = outpost.provider->methods; method->name != NULL; method++)
		if (streq(method->name, call->method))
			return method->run(call, err);
	return error_set(err, ABX_NO_ROUTE, "unknown method %s", call->method);
}

static void *
serve(void *arg)
{
	auto_free struct visit *visit = arg;
	struct call *call = &visit->call;
	struct abx_error err;
	int status = run(visit, &err);

	if (!call->answered)
		send_answer(call, status < 0 ? &err : NULL);
	link_close(&visit->link);
	close_at(&call->public.cancel_fd);
	js_release(&call->public.result);
	js_release(&call->request);
	return NULL;
}

/* A socket whose other end a new thread serves. */
static int
connect_provider(void)
{
	static const struct carrier carrier = { send_opened, send_output, receive_input, pass_output,
		.answer = send_answer };
	pthread_attr_t attributes;
	pthread_t thread;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;

	struct visit *visit = xalloc(sizeof(*visit));
	visit->call = (struct call){ .public.cancel_fd = -1, .carrier = &carrier };
	visit->link = (struct link){ .fd = ends[1], .cancel_fd = -1 };
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	if (pthread_create(&thread, &attributes, serve, visit) != 0) {
		link_close(&visit->link);
		free(visit);
	}
	pthread_attr_destroy(&attributes);
	return ends[0];
}

static int
connect_named(const char *name)
{
	if (streq(name, OUTPOST_SOCKET))
		return connect_provider();

	auto_fd int dir = open(outpost.data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return dir < 0 ? -1 : link_connect(dir, name);
}

/* Calls are still running, so nothing may be torn down under them. */
static void
leave(const char *)
{
	_exit(0);
}

static void
configure(const char *text)
{
	auto_json json_object *config = js_parse(text, strlen(text), &outpost.failure);

	outpost.configured =
	    config != NULL && outpost.provider->configure(config, outpost.data_dir, &outpost.failure) == 0;
}

void
outpost_main(int argc, char **argv, const struct epp_provider *provider)
{
	static const struct mux_hooks hooks = { connect_named, leave };

	if (argc != 4 || !streq(argv[1], OUTPOST_ARGUMENT))
		return;

	/* The stream is set aside, so that no child of the provider reads it, writes to it or holds it open. */
	struct stream stream = { .in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
		.out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) };
	if (stream.in < 0 || stream.out < 0 || close(STDIN_FILENO) < 0 || open("/dev/null", O_RDONLY) != STDIN_FILENO ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		err(1, "cannot set the stream aside");
	signal(SIGPIPE, SIG_IGN);
	raise_open_files();
	outpost.provider = provider;
	outpost.data_dir = argv[2];
	configure(argv[3]);
	poller_init();
	mux_start(&stream, &hooks);
	poller_run();
}

#include "plugins/docker/exec.h"

#include <endian.h>
#include <fcntl.h>
#include <poll.h>

#include "plugins/docker/errand.h"
#include "plugins/docker/sandbox.h"
#include "plugins/docker/volume.h"

#define PATIENCE_MS 120000
#define SAID_MAX (32 * KIB)

/* The daemon frames the program's output, but not its input. */
struct output {
	struct {
		uint8_t descriptor, zero[3];
		uint32_t len;
	} header;
	size_t header_len, left;
};

static ssize_t
read_stdout(struct stream *stream, void *bytes, size_t capacity)
{
	struct output *output = stream->state;
	ssize_t len;

	for (;;) {
		if (output->left > 0) {
			if ((len = read(stream->in, bytes, min_size(capacity, output->left))) <= 0)
				return len;
			output->left -= len;
			if (output->header.descriptor == STDOUT_FILENO)
				return len;
			stream_complain(stream, bytes, len);
			continue;
		}
		if ((len = read(stream->in, (char *)&output->header + output->header_len,
			 sizeof(output->header) - output->header_len)) <= 0)
			return len;
		if ((output->header_len += len) == sizeof(output->header)) {
			output->left = be32toh(output->header.len);
			output->header_len = 0;
		}
	}
}

static void
free_output(struct stream *stream)
{
	free(stream->state);
}

static int
hijack(struct cloud_request request, struct stream *stream, struct abx_error *err)
{
	const struct cloud *daemon = daemon_reach(NULL, err);

	request.silence_ms = PATIENCE_MS;
	if (daemon == NULL || (stream->in = cloud_upgrade(daemon, &request, "tcp", err)) < 0)
		return -1;
	stream->state = xalloc(sizeof(struct output));
	stream->read = read_stdout;
	stream->close = free_output;
	if ((stream->out = fcntl(stream->in, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot keep the connection");
	return 0;
}

static int
start_bridge(const char *container, struct stream *stream, struct abx_error *err)
{
	auto_json json_object *wish =
	    js_object(JS_OWN("Cmd", js_strings(JS_CHOICES(VOLUME_GUEST, "bridge"))), JS_STR("WorkingDir", "/"),
		JS_BOOL("AttachStdin", true), JS_BOOL("AttachStdout", true), JS_BOOL("AttachStderr", true));
	auto_json json_object *attached = js_object(JS_BOOL("Detach", false), JS_BOOL("Tty", false));
	auto_json json_object *exec = daemon_json(
	    (struct cloud_request){ "POST", "/containers/{}/exec", CLOUD_ARGS(container), .json = wish }, err);

	if (exec == NULL)
		return -1;
	return hijack((struct cloud_request){ "POST", "/exec/{}/start", CLOUD_ARGS(js_as_text(js_get(exec, "Id"))),
			  .json = attached },
	    stream, err);
}

int
exec_open_stream(const char *id, struct stream *stream, struct abx_error *err)
{
	auto_json json_object *container = sandbox_find(id, NULL, err);
	struct abx_error why;

	if (container == NULL)
		return -1;
	if (start_bridge(js_as_text(js_get(container, "Id")), stream, err) == 0)
		return 0;

	auto_json json_object *still = sandbox_find(id, NULL, &why);
	if (still == NULL)
		*err = why;
	return -1;
}

static char *
read_to_end(struct stream *stream, struct abx_error *err)
{
	auto_buf struct buf said = { 0 };
	ssize_t len;

	while ((len = stream_read(stream, buf_reserve(&said, KIB), KIB)) != 0 && said.len < SAID_MAX) {
		if (len > 0) {
			said.len += len;
		} else if (errno != EAGAIN ||
		    poll(&(struct pollfd){ .fd = stream->in, .events = POLLIN }, 1, PATIENCE_MS) == 0) {
			error_set(err, ABX_CONNECTION, "the Docker daemon did not pass the guest's answer on");
			return NULL;
		}
	}
	buf_add_text(&said, stream->complaint);
	return buf_take(&said);
}

char *
exec_errand(const char *image, const char *const *args, json_object *host_config, struct abx_error *err)
{
	struct stream stream __attribute__((cleanup(stream_close))) = STREAM_NONE;
	auto_errand struct errand errand = { 0 };

	if (errand_create(&errand, image, args, host_config, err) < 0 ||
	    hijack((struct cloud_request){ "POST", "/containers/{}/attach", CLOUD_ARGS(errand.id),
		       .query = CLOUD_PAIRS(
			   CLOUD_PAIR("stream", "1"), CLOUD_PAIR("stdout", "1"), CLOUD_PAIR("stderr", "1")) },
		&stream, err) < 0 ||
	    daemon_send((struct cloud_request){ "POST", "/containers/{}/start", .args = CLOUD_ARGS(errand.id) }, err) <
		0)
		return NULL;
	return read_to_end(&stream, err);
}

#include "plugins/docker/exec.h"

#include <endian.h>
#include <fcntl.h>

#include "plugins/docker/sandbox.h"
#include "plugins/docker/volume.h"

#define START_PATIENCE_MS 120000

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
start_bridge(json_object *container, struct abx_error *err)
{
	auto_json json_object *wish =
	    js_object(JS_OWN("Cmd", js_strings(JS_CHOICES(VOLUME_GUEST, "bridge"))), JS_STR("WorkingDir", "/"),
		JS_BOOL("AttachStdin", true), JS_BOOL("AttachStdout", true), JS_BOOL("AttachStderr", true));
	auto_json json_object *attached = js_object(JS_BOOL("Detach", false), JS_BOOL("Tty", false));
	auto_json json_object *exec = daemon_json((struct cloud_request){ "POST", "/containers/{}/exec",
						      CLOUD_ARGS(js_as_text(js_get(container, "Id"))), .json = wish },
	    err);

	if (exec == NULL)
		return -1;
	return cloud_upgrade(daemon_reach(NULL, err),
	    &(struct cloud_request){ "POST", "/exec/{}/start", CLOUD_ARGS(js_as_text(js_get(exec, "Id"))),
		.json = attached, .silence_ms = START_PATIENCE_MS },
	    "tcp", err);
}

int
exec_open_stream(const char *id, struct stream *stream, struct abx_error *err)
{
	auto_json json_object *container = sandbox_find(id, NULL, err);
	struct abx_error why;

	if (container == NULL)
		return -1;
	if ((stream->in = start_bridge(container, err)) < 0) {
		auto_json json_object *still = sandbox_find(id, NULL, &why);

		if (still == NULL)
			*err = why;
		return -1;
	}
	if ((stream->out = fcntl(stream->in, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot keep the connection");
	stream->state = xalloc(sizeof(struct output));
	stream->read = read_stdout;
	stream->close = free_output;
	return 0;
}

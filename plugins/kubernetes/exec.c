#include "plugins/kubernetes/exec.h"

#include <fcntl.h>

#include "epp/text.h"
#include "plugins/cloud/websocket.h"

/* Version 5 adds only the closing of stdin, is slower, and reports a success when the node drops the stream. */
#define PROTOCOL "v4.channel.k8s.io"
#define PIECE_MAX (256 * KIB)
#define OUTPUT_MAX (64 * KIB)
#define RUN_LIMIT_MS 120000

/* The first byte of each message. */
enum channel { CHANNEL_STDIN, CHANNEL_STDOUT, CHANNEL_STDERR, CHANNEL_STATUS };

static struct cloud_websocket *
open_session(struct cluster *cluster, const struct exec *exec, bool with_stdin, struct abx_error *err)
{
	const struct cloud_pair streams[] = { CLOUD_PAIR("container", exec->container),
		CLOUD_PAIR("stdin", with_stdin ? "true" : NULL), CLOUD_PAIR("stdout", "true"),
		CLOUD_PAIR("stderr", "true"), { 0 } };
	auto_buf struct buf query = { 0 };

	for (const char *const *word = exec->argv; *word != NULL; word++)
		buf_add(&query, &CLOUD_PAIR("command", *word), sizeof(struct cloud_pair));
	buf_add(&query, streams, sizeof(streams));
	if (cluster_cloud(cluster, err) == NULL)
		return NULL;
	return cloud_websocket_open(&cluster->cloud,
	    &(struct cloud_request){ "GET", PODS "/{}/exec", CLOUD_ARGS(cluster->config.namespace, exec->pod),
		.query = (struct cloud_pair *)(void *)query.data, .call = cluster->call, .silence_ms = RUN_LIMIT_MS },
	    PROTOCOL, err);
}

static int
send_input(struct cloud_websocket *websocket, const char *bytes, size_t len, struct abx_error *err)
{
	auto_buf struct buf message = { 0 };

	for (size_t piece; (piece = min_size(len, PIECE_MAX)) > 0; bytes += piece, len -= piece) {
		message.len = 0;
		buf_add(&message, &(char){ CHANNEL_STDIN }, 1);
		buf_add(&message, bytes, piece);
		if (cloud_websocket_send(websocket, CLOUD_WEBSOCKET_BINARY, message.data, message.len, err) < 0)
			return -1;
	}
	return 0;
}

/* The channel of the next message that holds anything, or 0 at the deadline. */
static int
receive(struct cloud_websocket *websocket, int64_t deadline_ms, struct js_bytes *ret_bytes, struct abx_error *err)
{
	struct cloud_websocket_message message;
	int ready;

	while ((ready = cloud_websocket_receive(websocket, deadline_ms, &message, err)) > 0) {
		if (message.close_code != 0)
			return error_set(err, ABX_CONNECTION, "the cluster has closed the stream to the Pod");
		if (message.bytes.len > 1 && message.bytes.data[0] > CHANNEL_STDIN) {
			*ret_bytes = (struct js_bytes){ message.bytes.data + 1, message.bytes.len - 1 };
			return message.bytes.data[0];
		}
	}
	return ready;
}

static int
judge(struct js_bytes verdict, struct buf *complaints, struct abx_error *err)
{
	auto_json json_object *status = js_parse(verdict.data, verdict.len, err);

	if (streq(cloud_text(status, "status"), "Success"))
		return 0;
	buf_add_text(complaints, cloud_text(status, "message"));

	auto_free char *complaint = text_printable(complaints->data, complaints->len);
	return error_set(err, ABX_CREATION, "%s", complaint);
}

char *
exec_run(struct cluster *cluster, const struct exec *exec, struct abx_error *err)
{
	auto_websocket struct cloud_websocket *websocket = open_session(cluster, exec, exec->input.len > 0, err);
	auto_buf struct buf output = { 0 };
	auto_buf struct buf complaints = { 0 };
	int64_t deadline_ms = monotonic_ms() + RUN_LIMIT_MS;
	struct js_bytes bytes = { 0 };
	int channel;

	/* A program that has left without reading may have said why. */
	if (websocket == NULL ||
	    (send_input(websocket, exec->input.data, exec->input.len, err) < 0 && err->code != ABX_CONNECTION))
		return NULL;
	while ((channel = receive(websocket, deadline_ms, &bytes, err)) > 0 && channel != CHANNEL_STATUS) {
		struct buf *text = channel == CHANNEL_STDOUT ? &output : &complaints;

		buf_add(text, bytes.data, min_size(bytes.len, OUTPUT_MAX - text->len));
	}
	if (channel == 0)
		error_set(err, ABX_PROVIDER_TIMEOUT, "a program in the Pod does not end");
	if (channel <= 0 || judge(bytes, &complaints, err) < 0)
		return NULL;
	if (output.len > 0 && output.data[output.len - 1] == '\n')
		output.len--;
	return buf_take(&output);
}

struct session {
	struct cloud_websocket *websocket;
	struct js_bytes unread;
};

static ssize_t
read_stdout(struct stream *stream, void *bytes, size_t capacity)
{
	struct session *session = stream->state;
	struct abx_error ended;

	while (session->unread.len == 0) {
		struct js_bytes next = { 0 };
		int channel = receive(session->websocket, 0, &next, &ended);

		if (channel <= 0) {
			errno = EAGAIN;
			return channel == 0 ? -1 : 0;
		}
		if (channel == CHANNEL_STDOUT)
			session->unread = next;
		else
			stream_complain(stream, next.data, next.len);
	}

	size_t len = min_size(capacity, session->unread.len);
	memcpy(bytes, session->unread.data, len);
	session->unread.data += len;
	session->unread.len -= len;
	return (ssize_t)len;
}

static ssize_t
write_stdin(struct stream *stream, const void *bytes, size_t len)
{
	struct abx_error broken;

	if (send_input(((struct session *)stream->state)->websocket, bytes, len, &broken) == 0)
		return (ssize_t)len;
	errno = EPIPE;
	return -1;
}

static void
close_session(struct stream *stream)
{
	auto_free struct session *session = stream->state;

	cloud_websocket_release(&session->websocket);
}

int
exec_start(struct cluster *cluster, const struct exec *exec, struct stream *stream, struct abx_error *err)
{
	auto_websocket struct cloud_websocket *websocket = open_session(cluster, exec, true, err);

	if (websocket == NULL)
		return -1;

	auto_fd int in = fcntl(cloud_websocket_fd(websocket), F_DUPFD_CLOEXEC, 0);
	auto_fd int out = fcntl(in, F_DUPFD_CLOEXEC, 0);
	if (out < 0)
		return error_errno(err, ABX_PROVIDER, "cannot keep the connection");

	struct session *session = xalloc(sizeof(*session));
	session->websocket = take(&websocket);
	*stream =
	    (struct stream){ take_fd(&in), take_fd(&out), read_stdout, write_stdin, close_session, .state = session };
	return 0;
}

#include "plugins/guest/link.h"

#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#define LINK_VERSION 1
#define FRAME_MAX (32 * MIB)
#define NO_DESCRIPTORS_REST_US 10000

struct header {
	uint8_t version, type;
	uint16_t zero;
	uint32_t len;
};

void
link_close(struct link *link)
{
	close_at(&link->fd);
	buf_release(&link->frame);
}

static struct sockaddr_un
address_in(int dir, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir, name);
	return address;
}

int
link_listen(int dir, const char *name)
{
	struct sockaddr_un address = address_in(dir, name);
	auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

int
link_connect(int dir, const char *name)
{
	struct sockaddr_un address = address_in(dir, name);
	auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return take_fd(&fd);
}

int
link_accept(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && errno != EAGAIN)
		usleep(NO_DESCRIPTORS_REST_US);
	return fd;
}

bool
link_is_cancelled(const struct link *link)
{
	return poll(&(struct pollfd){ .fd = link->cancel_fd, .events = POLLIN }, 1, 0) > 0;
}

/* One attempt at a frame.  What is left of it is in parts afterwards. */
static int
send_some(int fd, struct header *header, struct iovec parts[2])
{
	header->version = LINK_VERSION;
	header->len = htole32(parts[1].iov_len);
	parts[0] = (struct iovec){ header, sizeof(*header) };

	ssize_t sent = sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (sent < 0)
		return errno == EAGAIN ? 0 : -1;
	for (int i = 0; i < 2 && sent > 0; i++) {
		size_t taken = min_size(sent, parts[i].iov_len);

		parts[i] = (struct iovec){ (char *)parts[i].iov_base + taken, parts[i].iov_len - taken };
		sent -= (ssize_t)taken;
	}
	return 0;
}

int
link_offer(int fd, enum link_type type, const void *bytes, size_t len, struct buf *unsent)
{
	struct header header = { .type = type };
	struct iovec parts[2] = { [1] = { (void *)bytes, len } };

	if (send_some(fd, &header, parts) < 0) {
		shutdown(fd, SHUT_RDWR);
		return -1;
	}
	buf_add(unsent, parts[0].iov_base, parts[0].iov_len);
	buf_add(unsent, parts[1].iov_base, parts[1].iov_len);
	return 0;
}

void
link_queue(struct buf *unsent, enum link_type type, const void *bytes, size_t len)
{
	struct header header = { LINK_VERSION, type, .len = htole32(len) };

	buf_add(unsent, &header, sizeof(header));
	buf_add(unsent, bytes, len);
}

int
link_send(struct link *link, enum link_type type, const void *bytes, size_t len, struct abx_error *err)
{
	struct header header = { .type = type };
	struct iovec parts[2] = { [1] = { (void *)bytes, len } };

	if (send_some(link->fd, &header, parts) < 0 ||
	    write_all_unless(link->fd, parts[0].iov_base, parts[0].iov_len, link->cancel_fd) < 0 ||
	    write_all_unless(link->fd, parts[1].iov_base, parts[1].iov_len, link->cancel_fd) < 0) {
		error_errno(err, ABX_CONNECTION, "the link to the sandbox broke");
		shutdown(link->fd, SHUT_WR); /* or the other side would wait for the rest */
		return -1;
	}
	return 0;
}

int
link_send_header(struct link *link, enum link_type type, size_t len, struct abx_error *err)
{
	struct header header = { LINK_VERSION, type, .len = htole32(len) };

	if (write_all_unless(link->fd, &header, sizeof(header), link->cancel_fd) < 0)
		return error_errno(err, ABX_CONNECTION, "the link to the sandbox broke");
	return 0;
}

int
link_send_file(struct link *link, int fd, size_t len, struct abx_error *err)
{
	if (link_send_header(link, LINK_OUT, len, err) < 0)
		return -1;
	while (len > 0) {
		ssize_t sent = sendfile(link->fd, fd, NULL, len);

		if (sent > 0)
			len -= sent;
		else if (sent == 0 || errno != EAGAIN || await_fd(link->fd, POLLOUT, link->cancel_fd) < 0)
			break;
	}
	if (len == 0)
		return 0;

	/* The frame is filled up, so that the error can follow it. */
	auto_free char *zeroes = xalloc(len);
	write_all(link->fd, zeroes, len);
	return error_set(err, ABX_FILE, "the file shrank or failed while it was read");
}

int
link_send_json(struct link *link, enum link_type type, json_object *value, struct abx_error *err)
{
	size_t len = 2;
	const char *text = value != NULL ? js_print(value, &len) : "{}";

	return link_send(link, type, text, len, err);
}

int
link_send_request(struct link *link, const char *method, json_object *params, struct abx_error *err)
{
	auto_json json_object *request = js_object(JS_STR("method", method), JS_REF("params", params));

	return link_send_json(link, LINK_REQUEST, request, err);
}

static int
receive_exactly(struct link *link, void *bytes, size_t len, struct abx_error *err)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = read_unless(link->fd, (char *)bytes + done, len - done, link->cancel_fd);

		if (n < 0)
			return error_errno(err, ABX_CONNECTION, "the link to the sandbox broke");
		if (n == 0)
			return error_set(
			    err, ABX_CONNECTION, "the link to the sandbox closed in the middle of the call");
		done += n;
	}
	return 0;
}

int
link_receive_header(struct link *link, size_t *ret_len, struct abx_error *err)
{
	struct header header;

	if (receive_exactly(link, &header, sizeof(header), err) < 0)
		return -1;
	if (header.version != LINK_VERSION)
		return error_set(err, ABX_VERSION, "the sandbox speaks link version %d, and this abx speaks %d",
		    header.version, LINK_VERSION);
	*ret_len = le32toh(header.len);
	return *ret_len > FRAME_MAX ? error_set(err, ABX_PROTOCOL, "a frame on the link to the sandbox is too long")
				    : header.type;
}

int
link_receive_payload(struct link *link, size_t len, struct abx_error *err)
{
	link->frame.len = 0;
	if (receive_exactly(link, buf_reserve(&link->frame, len), len, err) < 0)
		return -1;
	link->frame.len = len;
	return 0;
}

int
link_receive(struct link *link, struct abx_error *err)
{
	size_t len = 0;
	int type = link_receive_header(link, &len, err);

	return type < 0 || link_receive_payload(link, len, err) < 0 ? -1 : type;
}

json_object *
link_frame_json(struct link *link, struct abx_error *err)
{
	json_object *value = js_parse(link->frame.data, link->frame.len, err);

	if (value == NULL)
		error_recode(err, ABX_PROTOCOL, "a frame on the link to the sandbox");
	return value;
}

static int
expect(struct link *link, enum link_type type, struct abx_error *err)
{
	int received = link_receive(link, err);

	if (received >= 0 && received != (int)type)
		return error_set(err, ABX_PROTOCOL, "a frame on the link to the sandbox is out of turn");
	return received;
}

json_object *
link_receive_request(struct link *link, const char **ret_method, json_object **ret_params, struct abx_error *err)
{
	auto_json json_object *request = expect(link, LINK_REQUEST, err) < 0 ? NULL : link_frame_json(link, err);

	*ret_params = NULL;
	if (request == NULL ||
	    js_read(request, err, JS_FIELD("method", ret_method, .required = true),
		JS_FIELD("params", ret_params, .shape = JS_OBJECT)) < 0)
		return NULL;
	return take(&request);
}

json_object *
link_make_answer(json_object *result, const struct abx_error *err)
{
	return js_object(err != NULL ? JS_OWN("error", epp_error_to_json(err)) : JS_REF("result", result));
}

int
link_send_answer(struct link *link, json_object *result, const struct abx_error *err)
{
	auto_json json_object *answer = link_make_answer(result, err);
	struct abx_error caller_has_gone;

	return link_send_json(link, LINK_ANSWER, answer, &caller_has_gone);
}

json_object *
link_frame_answer(struct link *link, struct abx_error *err)
{
	auto_json json_object *answer = link_frame_json(link, err);
	json_object *result = js_get(answer, "result");

	if (answer == NULL)
		return NULL;
	if (!js_has(answer, "error"))
		return js_is(result, json_type_object) ? js_ref(result) : js_object();
	epp_error_from_json(js_get(answer, "error"), "", err);
	return NULL;
}

json_object *
link_receive_answer(struct link *link, struct abx_error *err)
{
	return expect(link, LINK_ANSWER, err) < 0 ? NULL : link_frame_answer(link, err);
}

json_object *
link_call(struct link *link, const char *method, json_object *params, struct abx_error *err)
{
	return link_send_request(link, method, params, err) < 0 ? NULL : link_receive_answer(link, err);
}

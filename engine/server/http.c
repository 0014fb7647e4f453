#include "engine/server/http.h"

#include <microhttpd.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include "engine/server/listener.h"
#include "epp/text.h"

#define CONNECTIONS_MAX 16384U
#define IDLE_CONNECTION_S 120U
#define BACKLOG_HIGH (256 * KIB)
#define SEND_BLOCK (256 * KIB)
#define ENDLESS_DISCARD_MAX GIB
#define LINGER_MS 5

struct connection {
	LIST_ENTRY(connection) entry;
	struct MHD_Connection *mhd;
	struct http *upgraded; /* the exchange that has the socket now */
	int fd;
	int64_t waiting_since_ms; /* 0 unless it lingers or is suspended */
	bool suspended, hung_up;
};

struct http {
	struct connection *connection;
	const char *method, *path;
	void *owner;
	uint64_t cause;

	const struct http_reader *reader;
	bool past_headers, body_ended;
	size_t discarded;

	struct MHD_Response *response;
	int status;
	bool queued;

	/* A streamed reply. */
	struct buf output;
	size_t output_sent;
	int64_t length;
	watch_fn *drained;
	bool congested, committed, finished, aborted;

	const struct http_upgrade *upgrade;
	void *upgrade_arg;
	struct MHD_UpgradeResponseHandle *upgrade_handle;
};

static const struct http_server *server;
static struct MHD_Daemon *mhd;
static struct watch activity, next_run, hang_ups;
static int hang_up_fd;
static LIST_HEAD(, connection) connections;
static size_t connection_count, exchanges;
static watch_fn *on_drained;
static uint64_t batch;
static int64_t last_exchange_ms;
static struct pass {
	int64_t began_ms;
	bool some_linger, some_moved;
} pass;

static void
run(void *)
{
	MHD_UNSIGNED_LONG_LONG wait_ms;

	batch++;
	pass = (struct pass){ .began_ms = monotonic_ms() };
	MHD_run(mhd);
	if (pass.some_linger && !pass.some_moved)
		timer_start(&next_run, LINGER_MS);
	else if (MHD_get_timeout(mhd, &wait_ms) == MHD_YES)
		timer_start(&next_run, (int64_t)wait_ms);
	if (on_drained != NULL && exchanges == 0)
		on_drained(NULL);
}

/* False if the client has gone, so that there is nothing to wait for. */
static bool
suspend(struct connection *connection)
{
	if (!connection->suspended && !connection->hung_up) {
		connection->suspended = true;
		MHD_suspend_connection(connection->mhd);
	}
	return !connection->hung_up;
}

/*
 * Suspending and resuming cost three system calls, and most waits are short.  So a connection first lingers:
 * libmicrohttpd asks about it again in each pass, and we do not make passes for its sake.
 */
static bool
linger_or_suspend(struct connection *connection)
{
	if (connection->waiting_since_ms == 0)
		connection->waiting_since_ms = pass.began_ms;
	if (connection->hung_up || pass.began_ms - connection->waiting_since_ms >= LINGER_MS)
		return suspend(connection);
	return pass.some_linger = true;
}

static void
resume(struct connection *connection)
{
	if (connection->suspended)
		MHD_resume_connection(connection->mhd);
	if (connection->suspended || connection->waiting_since_ms != 0)
		watch_poke(&activity);
	connection->suspended = false;
	connection->waiting_since_ms = 0;
}

/*
 * libmicrohttpd does not watch a suspended connection, and libevent's EV_CLOSED misses a reset, so hang-ups
 * have an epoll set of their own.
 */
static void
notice_hang_ups(void *)
{
	struct epoll_event events[64];
	int count = epoll_wait(hang_up_fd, events, countof(events), 0);

	for (int i = 0; i < count; i++) {
		struct connection *connection = events[i].data.ptr;

		connection->hung_up = true;
		/* After a short read libmicrohttpd awaits an edge, and an end that came with data makes none. */
		if (connection->upgraded != NULL)
			connection->upgraded->upgrade->hung_up(connection->upgraded->upgrade_arg);
		else
			shutdown(connection->fd, SHUT_RDWR);
		resume(connection);
	}
}

static void
on_connection(void *, struct MHD_Connection *handle, void **slot, enum MHD_ConnectionNotificationCode change)
{
	struct connection *connection = *slot;

	if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
		epoll_ctl(hang_up_fd, EPOLL_CTL_DEL, connection->fd, NULL);
		LIST_REMOVE(connection, entry);
		connection_count--;
		free(connection);
		return;
	}
	*slot = connection = xalloc(sizeof(*connection));
	connection->mhd = handle;
	connection->fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	LIST_INSERT_HEAD(&connections, connection, entry);
	connection_count++;
	if (epoll_ctl(hang_up_fd, EPOLL_CTL_ADD, connection->fd,
		&(struct epoll_event){ .events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = connection }) < 0)
		shutdown(connection->fd, SHUT_RDWR);
}

static void
set_idle_limit(struct http *http, unsigned seconds)
{
	MHD_set_connection_option(http->connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static void
on_completed(void *, struct MHD_Connection *, void **slot, enum MHD_RequestTerminationCode)
{
	struct http *http = take(slot);

	if (http == NULL)
		return;
	LOOP_CAUSE(http->cause);
	server->end(http->owner);
	if (http->upgrade == NULL)
		set_idle_limit(http, IDLE_CONNECTION_S);
	if (http->response != NULL)
		MHD_destroy_response(http->response);
	buf_release(&http->output);
	free(http);
	exchanges--;
	last_exchange_ms = monotonic_ms();
}

static enum MHD_Result
send_or_wait(struct http *http, bool (*wait)(struct connection *))
{
	/* An empty body is complete as soon as its headers leave. */
	bool premature = http->drained != NULL && http->length == 0 && !http->finished;

	if (http->response == NULL || premature)
		return wait(http->connection) ? MHD_YES : MHD_NO;
	pass.some_moved = http->queued = true;
	if (on_drained != NULL && http->upgrade == NULL)
		MHD_add_response_header(http->response, MHD_HTTP_HEADER_CONNECTION, "close");
	return MHD_queue_response(http->connection->mhd, http->status, http->response);
}

static enum MHD_Result
after_headers(struct http *http)
{
	/* An answer now costs the connection, and only a client that waits for permission is sure to read it. */
	bool answer_now = http->response != NULL && http_header(http, MHD_HTTP_HEADER_EXPECT) != NULL;
	bool undecided = http->response == NULL && http->reader == NULL;

	if (http_body_length(http) != 0 && (answer_now || undecided))
		return send_or_wait(http, suspend);
	pass.some_moved |= http_body_length(http) != 0;
	http->past_headers = true;
	return MHD_YES;
}

static enum MHD_Result
offer_body(struct http *http, const char *bytes, size_t *len)
{
	pass.some_moved = true;
	if (http->response == NULL)
		*len -= http->reader->data(bytes, *len, http->owner);
	if (http->response == NULL)
		return *len == 0 ? MHD_YES : send_or_wait(http, suspend);

	http->discarded += *len;
	*len = 0;
	return http->discarded > ENDLESS_DISCARD_MAX && http_body_length(http) < 0 ? MHD_NO : MHD_YES;
}

/* libmicrohttpd calls this for the headers, for each piece of the body, for its end, and again after each resume. */
static enum MHD_Result
on_progress(void *, struct MHD_Connection *handle, const char *path, const char *method, const char *,
    const char *bytes, size_t *len, void **slot)
{
	struct http *http = *slot;

	LOOP_CAUSE(http != NULL ? http->cause : 0);
	if (http == NULL) {
		*slot = http = xalloc(sizeof(*http));
		http->connection = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
		http->method = method;
		http->path = path;
		exchanges++;
		server->begin(http);
		http->cause = loop_cause;
	}
	if (!http->past_headers)
		return after_headers(http);
	if (*len > 0)
		return offer_body(http, bytes, len);
	if (!http->body_ended && http->response == NULL && http->reader != NULL) {
		http->body_ended = true;
		http->reader->end(http->owner);
	}
	return send_or_wait(http, linger_or_suspend);
}

/* Decoding before routing would turn %2F into a separator and %00 into an end. */
static size_t
keep_encoded(void *, struct MHD_Connection *, char *text)
{
	return strlen(text);
}

static bool
admit(int fd, const struct sockaddr_in *client)
{
	if (connection_count >= CONNECTIONS_MAX)
		return false;
	MHD_add_connection(mhd, fd, (const struct sockaddr *)client, sizeof(*client));
	watch_poke(&activity);
	return true;
}

int
http_serve(int listener, const struct http_server *hooks, struct abx_error *err)
{
	server = hooks;
	last_exchange_ms = monotonic_ms();
	hang_up_fd = epoll_create1(EPOLL_CLOEXEC);
	/* clang-format off */
	mhd = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE,
	    0, NULL, NULL, on_progress, NULL,
	    MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
	    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_CONNECTION_S,
	    MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
	    MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
	    MHD_OPTION_UNESCAPE_CALLBACK, keep_encoded, NULL,
	    MHD_OPTION_END);
	/* clang-format on */
	if (hang_up_fd < 0 || mhd == NULL)
		return error_errno(err, ABX_INTERNAL, "cannot start the HTTP server");

	timer_init(&next_run, run, NULL);
	watch_init(&activity, MHD_get_daemon_info(mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EV_READ, run, NULL);
	watch_set(&activity, true);
	watch_init(&hang_ups, hang_up_fd, EV_READ, notice_hang_ups, NULL);
	watch_set(&hang_ups, true);
	return listener_start(listener, admit, err);
}

void
http_drain(watch_fn *done)
{
	listener_stop();
	on_drained = done;
	watch_poke(&activity);
}

size_t
http_exchanges(void)
{
	return exchanges;
}

void
http_close(void)
{
	struct connection *connection;

	LIST_FOREACH (connection, &connections, entry) {
		connection->hung_up = true;
		resume(connection);
		if (connection->upgraded != NULL)
			http_end_upgraded(connection->upgraded);
	}
	watch_stop(&activity);
	watch_stop(&next_run);
	watch_stop(&hang_ups);
	MHD_stop_daemon(take(&mhd));
}

int64_t
http_idle_ms(void)
{
	return exchanges > 0 ? 0 : monotonic_ms() - last_exchange_ms;
}

uint64_t
http_batch(void)
{
	return batch;
}

void
http_own(struct http *http, void *owner)
{
	http->owner = owner;
}

const char *
http_method(const struct http *http)
{
	return http->method;
}

const char *
http_path(const struct http *http)
{
	return http->path;
}

const char *
http_header(const struct http *http, const char *name)
{
	return MHD_lookup_connection_value(http->connection->mhd, MHD_HEADER_KIND, name);
}

static enum MHD_Result
seek_prefix(void *arg, enum MHD_ValueKind, const char *name, const char *)
{
	const char **prefix = arg;

	if (strncasecmp(name, *prefix, strlen(*prefix)) == 0)
		*prefix = NULL;
	return *prefix != NULL ? MHD_YES : MHD_NO;
}

bool
http_has_header_prefix(const struct http *http, const char *prefix)
{
	MHD_get_connection_values(http->connection->mhd, MHD_HEADER_KIND, seek_prefix, &prefix);
	return prefix == NULL;
}

int
http_status(const struct http *http)
{
	return http->queued ? http->status : 0;
}

bool
http_client_gone(const struct http *http)
{
	return poll(&(struct pollfd){ .fd = http->connection->fd, .events = POLLRDHUP }, 1, 0) > 0;
}

int64_t
http_body_length(const struct http *http)
{
	const char *length = http_header(http, MHD_HTTP_HEADER_CONTENT_LENGTH);

	if (http_header(http, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL)
		return -1;
	return length != NULL ? strtoll(length, NULL, 10) : 0;
}

json_object *
http_decode(const char *text, size_t len)
{
	auto_free char *copy = xcheck(strndup(text, len));

	len = MHD_http_unescape(copy);
	return utf8_valid(copy, len) ? js_string_len(copy, len) : NULL;
}

struct query {
	json_object *values;
	const char *bad_key;
};

static enum MHD_Result
add_query_value(void *arg, enum MHD_ValueKind, const char *key, const char *text)
{
	struct query *query = arg;
	json_object *value = text != NULL ? http_decode(text, strlen(text)) : js_string("");
	auto_json json_object *name = http_decode(key, strlen(key));

	js_set(query->values, JS_OWN(name != NULL ? js_as_string(name) : key, value));
	if (value == NULL || name == NULL)
		query->bad_key = key;
	return MHD_YES;
}

json_object *
http_query(const struct http *http, struct abx_error *err)
{
	struct query query = { .values = js_object() };

	MHD_get_connection_values(http->connection->mhd, MHD_GET_ARGUMENT_KIND, add_query_value, &query);
	if (query.bad_key != NULL) {
		error_set(err, ABX_BAD_VALUE, "\"%.80s\" must be UTF-8", query.bad_key);
		js_release(&query.values);
	}
	return query.values;
}

void
http_read(struct http *http, const struct http_reader *reader)
{
	/* A command's input may be silent for hours. */
	if (http_body_length(http) < 0)
		set_idle_limit(http, 0);
	http->reader = reader;
	resume(http->connection);
}

void
http_read_more(struct http *http)
{
	resume(http->connection);
}

static void
set_response(struct http *http, int status, const char *type, struct MHD_Response *response)
{
	if (http->response != NULL)
		MHD_destroy_response(http->response);
	http->response = xcheck(response);
	http->status = status;
	if (type != NULL)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	if (status == MHD_HTTP_TOO_MANY_REQUESTS)
		MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_AFTER_S);
	resume(http->connection);
}

void
http_reply(struct http *http, int status, const char *type, struct buf *body)
{
	size_t len = body->len;

	if (http->queued || http->committed) {
		http->aborted = true;
		resume(http->connection);
		return;
	}
	http->drained = NULL;
	set_response(http, status, type, MHD_create_response_from_buffer(len, buf_take(body), MHD_RESPMEM_MUST_FREE));
}

void
http_add_header(struct http *http, const char *name, const char *value)
{
	MHD_add_response_header(http->response, name, value);
}

static ssize_t
give_output(void *arg, uint64_t position, char *block, size_t capacity)
{
	struct http *http = arg;
	size_t len = min_size(http_backlog(http), capacity);

	/* The last byte of a known length waits until the producer has vouched for the whole. */
	if (len > 0 && !http->finished && (int64_t)(position + len) == http->length)
		len--;
	if (len == 0 && !http->finished)
		return !http->aborted && linger_or_suspend(http->connection) ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
	pass.some_moved = true;
	if (len == 0)
		return MHD_CONTENT_READER_END_OF_STREAM;

	memcpy(block, http->output.data + http->output_sent, len);
	http->output_sent += len;
	if (http->output_sent >= http_backlog(http) && (http_backlog(http) == 0 || http->output_sent >= BACKLOG_HIGH)) {
		buf_drop_front(&http->output, http->output_sent);
		http->output_sent = 0;
	}
	if (http->congested && http_backlog(http) < BACKLOG_HIGH / 2) {
		http->congested = false;
		LOOP_CAUSE(http->cause);
		http->drained(http->owner);
	}
	return (ssize_t)len;
}

void
http_stream(struct http *http, const char *type, int64_t length, watch_fn *drained)
{
	/* A chunked body goes through the connection's own buffer instead of the block. */
	size_t block = length > 0 ? min_size(length, SEND_BLOCK) : 1;
	uint64_t size = length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)length;

	http->length = length;
	http->drained = drained;
	set_idle_limit(http, 0);
	set_response(http, MHD_HTTP_OK, type, MHD_create_response_from_callback(size, block, give_output, http, NULL));
	MHD_add_response_header(http->response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
}

struct buf *
http_output(struct http *http)
{
	return &http->output;
}

size_t
http_backlog(const struct http *http)
{
	return http->output.len - http->output_sent;
}

bool
http_flush(struct http *http)
{
	resume(http->connection);
	http->congested |= http_backlog(http) >= BACKLOG_HIGH;
	return !http->congested;
}

void
http_commit(struct http *http)
{
	http->committed = true;
}

void
http_finish(struct http *http)
{
	http->finished = true;
	resume(http->connection);
}

static void
on_upgraded(void *arg, struct MHD_Connection *, void *, const char *early, size_t early_len, MHD_socket fd,
    struct MHD_UpgradeResponseHandle *handle)
{
	struct http *http = arg;

	LOOP_CAUSE(http->cause);
	http->upgrade_handle = handle;
	http->connection->upgraded = http;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	http->upgrade->upgraded(fd, early, early_len, http->upgrade_arg);
	if (http->connection->hung_up)
		http->upgrade->hung_up(http->upgrade_arg);
}

void
http_upgrade(struct http *http, const struct http_upgrade *upgrade, const char *proof, void *arg)
{
	http->upgrade = upgrade;
	http->upgrade_arg = arg;
	set_response(http, MHD_HTTP_SWITCHING_PROTOCOLS, NULL, MHD_create_response_for_upgrade(on_upgraded, http));
	MHD_add_response_header(http->response, MHD_HTTP_HEADER_UPGRADE, upgrade->protocol);
	MHD_add_response_header(http->response, upgrade->proof_header, proof);
}

void
http_end_upgraded(struct http *http)
{
	if (take(&http->connection->upgraded) == NULL)
		return;
	MHD_upgrade_action(http->upgrade_handle, MHD_UPGRADE_ACTION_CLOSE);
	watch_poke(&activity);
}

#include "cli/http.h"

#include <bsd/sys/queue.h>
#include <curl/curl.h>
#include <poll.h>

#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/trace.h"

#define SEND_SIZE (256 * KIB)
#define RECEIVE_SIZE (64 * KIB) /* libcurl reads up to 100 of these before it returns */
#define RECEIVED_HIGH (512 * KIB)
#define POLL_MS 60000
#define IDLE_LINES_MAX 32

/* A connection to the engine, which carries one exchange at a time and is kept for the next. */
struct line {
	SLIST_ENTRY(line) entry;
	CURLM *multi;
	struct pollfd awaited; /* as libcurl asks */
};

static struct {
	pthread_mutex_t lock;
	SLIST_HEAD(, line) lines;
	size_t count;
} idle = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* libcurl's multi interface lets the caller push and pull, as tar_pack and tar_unpack need to. */
struct exchange {
	json_object **ret_error;
	struct line *line;
	CURL *easy;
	struct curl_slist *headers;
	char fault[CURL_ERROR_SIZE];
	bool sent, done;
	CURLcode result;

	const char *unsent;
	size_t unsent_len;
	bool starved, body_ended, body_taken;

	struct buf received;
	bool lent, streams_answer, held;

	int grace_ms;
	int64_t give_up_at_ms; /* set by an interrupt */
	int64_t wait_left_ms;
};

static int
on_socket(CURL *, curl_socket_t fd, int what, void *arg, void *)
{
	struct line *line = arg;

	line->awaited.fd = what == CURL_POLL_REMOVE ? CURL_SOCKET_TIMEOUT : fd;
	line->awaited.events = (short)((what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0));
	return 0;
}

static struct line *
line_get(void)
{
	pthread_mutex_lock(&idle.lock);
	struct line *line = SLIST_FIRST(&idle.lines);
	if (line != NULL) {
		SLIST_REMOVE_HEAD(&idle.lines, entry);
		idle.count--;
	}
	pthread_mutex_unlock(&idle.lock);
	if (line != NULL)
		return line;

	line = xalloc(sizeof(*line));
	line->multi = xcheck(curl_multi_init());
	line->awaited.fd = CURL_SOCKET_TIMEOUT;
	curl_multi_setopt(line->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	curl_multi_setopt(line->multi, CURLMOPT_SOCKETDATA, line);
	return line;
}

static void
line_put(struct line *line)
{
	pthread_mutex_lock(&idle.lock);
	bool kept = idle.count < IDLE_LINES_MAX;
	if (kept) {
		SLIST_INSERT_HEAD(&idle.lines, line, entry);
		idle.count++;
	}
	pthread_mutex_unlock(&idle.lock);
	if (!kept) {
		curl_multi_cleanup(line->multi);
		free(line);
	}
}

/* When a reused connection dies, libcurl sends the request again, and that could run a command twice. */
static int
on_sending(void *arg, char *, char *, int, int)
{
	struct exchange *exchange = arg;
	bool repeats = exchange->sent;

	exchange->sent = true;
	return repeats ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static size_t
on_received(char *bytes, size_t, size_t len, void *arg)
{
	struct exchange *exchange = arg;

	/* libcurl reads for as long as the engine keeps up, which can be tens of megabytes. */
	exchange->held = exchange->streams_answer && exchange->received.len >= RECEIVED_HIGH;
	if (exchange->held)
		return CURL_WRITEFUNC_PAUSE;
	buf_add(&exchange->received, bytes, len);
	return len;
}

static size_t
on_body_wanted(char *bytes, size_t, size_t capacity, void *arg)
{
	struct exchange *exchange = arg;
	size_t len = min_size(capacity, exchange->unsent_len);

	if (len == 0) {
		exchange->starved = !exchange->body_ended;
		exchange->body_taken = exchange->body_ended;
		return exchange->starved ? CURL_READFUNC_PAUSE : 0;
	}
	memcpy(bytes, exchange->unsent, len);
	exchange->unsent += len;
	exchange->unsent_len -= len;
	return len;
}

static bool
is_starved(const struct exchange *exchange)
{
	return exchange->starved;
}

static bool
has_sent_body(const struct exchange *exchange)
{
	return exchange->body_taken && !(exchange->line->awaited.events & POLLOUT);
}

static bool
has_received(const struct exchange *exchange)
{
	return exchange->received.len > 0 || exchange->wait_left_ms <= 0;
}

static bool
is_done(const struct exchange *exchange)
{
	return exchange->done;
}

static int
await_activity(struct exchange *exchange, struct abx_error *err)
{
	struct pollfd awaited = exchange->line->awaited;
	bool interrupted = exchange->give_up_at_ms != 0;
	int64_t start = monotonic_ms();
	long timer_ms = -1;

	if (interrupted && (start >= exchange->give_up_at_ms || exchange->grace_ms == 0))
		return error_set(err, ABX_INTERNAL, "interrupted");
	curl_multi_timeout(exchange->line->multi, &timer_ms);

	int limit = (int)min_size(interrupted ? exchange->give_up_at_ms - start : exchange->wait_left_ms,
	    timer_ms < 0 ? POLL_MS : (size_t)timer_ms);
	if (interrupted)
		poll(&awaited, 1, limit);
	else if (interrupt_await(awaited.fd, awaited.events, limit) < 0)
		exchange->give_up_at_ms = monotonic_ms() + exchange->grace_ms;
	exchange->wait_left_ms -= monotonic_ms() - start;
	return 0;
}

/* Work until reached() or the end. */
static int
drive(struct exchange *exchange, bool (*reached)(const struct exchange *), struct abx_error *err)
{
	exchange->streams_answer = reached == has_received;
	if (exchange->held)
		curl_easy_pause(exchange->easy, CURLPAUSE_CONT);
	while (!exchange->done && !reached(exchange)) {
		int count;
		CURLMcode code = curl_multi_socket_action(exchange->line->multi, exchange->line->awaited.fd, 0, &count);
		const CURLMsg *message = curl_multi_info_read(exchange->line->multi, &count);

		if (code != CURLM_OK)
			return error_set(err, ABX_INTERNAL, "libcurl: %s", curl_multi_strerror(code));
		if (message != NULL) {
			exchange->done = true;
			exchange->result = message->data.result;
		} else if (!reached(exchange) && await_activity(exchange, err) < 0) {
			return -1;
		}
	}
	return 0;
}

char *
http_escape(const char *text)
{
	char *escaped = xcheck(curl_easy_escape(NULL, text, 0)), *copy = xstrdup(escaped);

	curl_free(escaped);
	return copy;
}

static char *
make_url(const struct connection *connection, const struct http_request *request, int port)
{
	struct buf url = { 0 };

	buf_printf(&url, "http://" ENGINE_HOST ":%d/v1", port);
	if (connection != NULL && connection->reference != NULL) {
		auto_free char *sandbox = http_escape(connection->reference);

		buf_printf(&url, "/sandboxes/%s", sandbox);
	}
	buf_add_text(&url, request->route);
	if (request->path != NULL) {
		auto_free char *path = http_escape(request->path);

		buf_printf(&url, "?path=%s", path);
	}
	if (request->query != NULL)
		buf_printf(&url, "%c%s", request->path != NULL ? '&' : '?', request->query);
	return buf_take(&url);
}

static void
add_header(struct exchange *exchange, const char *start, const char *rest)
{
	auto_free char *line = xformat("%s%s", start, rest);

	exchange->headers = xcheck(curl_slist_append(exchange->headers, line));
}

static void
set_body(struct exchange *exchange, const struct http_request *request)
{
	if (request->streams_body) {
		curl_easy_setopt(exchange->easy, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(exchange->easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)SEND_SIZE);
		curl_easy_setopt(exchange->easy, CURLOPT_READFUNCTION, on_body_wanted);
		curl_easy_setopt(exchange->easy, CURLOPT_READDATA, exchange);
	} else if (request->body != NULL) {
		curl_easy_setopt(exchange->easy, CURLOPT_COPYPOSTFIELDS, js_print(request->body, NULL));
		add_header(exchange, "Content-Type: ", "application/json");
	}
}

static struct exchange *
exchange_new(
    const struct connection *connection, const struct http_request *request, const struct engine_record *engine)
{
	struct exchange *exchange = xalloc(sizeof(*exchange));
	auto_free char *url = make_url(connection, request, engine->port);
	const char *traced = request->unseen ? NULL : trace_header(engine);
	CURL *easy = exchange->easy = xcheck(curl_easy_init());

	exchange->grace_ms = request->grace_ms;
	exchange->ret_error = request->ret_error;
	exchange->wait_left_ms = INT64_MAX;
	add_header(exchange, "Authorization: Bearer ", engine->token);
	add_header(exchange, "Expect:", "");
	if (connection != NULL)
		add_header(exchange, connection->header, "");
	if (traced != NULL)
		add_header(exchange, traced, "");
	if (request->last_event_id != NULL)
		add_header(exchange, "Last-Event-ID: ", request->last_event_id);
	set_body(exchange, request);

	curl_easy_setopt(easy, CURLOPT_URL, url);
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->headers);
	curl_easy_setopt(easy, CURLOPT_PROXY, "");
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->fault);
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
	curl_easy_setopt(easy, CURLOPT_PREREQDATA, exchange);
	exchange->line = line_get();
	curl_multi_add_handle(exchange->line->multi, easy);
	if (output.verbose && !request->unseen)
		output_notice("%s %s", request->method, url);
	return exchange;
}

void
exchange_release(struct exchange **slot)
{
	auto_free struct exchange *exchange = take(slot);

	if (exchange == NULL)
		return;
	curl_multi_remove_handle(exchange->line->multi, exchange->easy);
	curl_easy_cleanup(exchange->easy);
	line_put(exchange->line);
	curl_slist_free_all(exchange->headers);
	buf_release(&exchange->received);
}

int
http_error(json_object *envelope, struct abx_error *err)
{
	const char *type = "", *number = "", *message, *suggestion = "";
	enum abx_code code = ABX_INTERNAL;

	if (js_read(js_get(envelope, "error"), err, JS_FIELD("type", &type), JS_FIELD("code", &number),
		JS_FIELD("message", &message, .required = true), JS_FIELD("suggestion", &suggestion)) < 0)
		return error_recode(err, ABX_INTERNAL, "the engine reported a failure in an unknown form");
	if (!error_lookup(type, &code))
		error_lookup(number, &code);
	error_set(err, code, "%s", message);
	return error_suggest(err, "%s", suggestion);
}

static int
link_broke(const struct exchange *exchange, struct abx_error *err)
{
	error_set(err, ABX_CONNECTION, "the link to the engine broke: %s",
	    is_set(exchange->fault) ? exchange->fault : curl_easy_strerror(exchange->result));
	return error_suggest(err, "engine.log in the abx home folder may say why.");
}

/* -1 if the answer is an error. */
static int
check_status(struct exchange *exchange, struct abx_error *err)
{
	long status = 0;

	curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
	if (status >= 200 && status < 300)
		return 0;
	if (drive(exchange, is_done, err) < 0)
		return -1;
	if (exchange->result != CURLE_OK)
		return link_broke(exchange, err);

	auto_json json_object *envelope = js_parse(buf_text(&exchange->received), exchange->received.len, err);
	if (envelope == NULL)
		return error_set(err, ABX_INTERNAL, "the engine refused the request with HTTP status %ld", status);
	if (exchange->ret_error != NULL)
		*take(&exchange->ret_error) = js_ref(js_get(envelope, "error"));
	http_error(envelope, err);
	/* Only the status tells these two apart. */
	if (err->code == ABX_FILE && status == error_kinds[ABX_BAD_PATH].http_status)
		err->code = ABX_BAD_PATH;
	return -1;
}

struct exchange *
exchange_start(const struct connection *connection, const struct http_request *request, struct abx_error *err)
{
	for (bool may_retry = request->engine == NULL;; may_retry = false) {
		struct engine_record found;

		if (request->engine == NULL && launch_engine(&found, err) < 0)
			return NULL;
		if (request->grace_ms < GRACE_CLEANUP_MS && interrupt_check(err) < 0)
			return NULL;

		auto_exchange struct exchange *exchange =
		    exchange_new(connection, request, request->engine != NULL ? request->engine : &found);
		if (drive(exchange, request->streams_body ? is_starved : has_received, err) < 0)
			return NULL;
		/* Only a request that reached nobody is safe to repeat. */
		if (exchange->result != CURLE_COULDNT_CONNECT || exchange->sent || !may_retry)
			return exchange->starved || check_status(exchange, err) == 0 ? take(&exchange) : NULL;
		launch_forget();
	}
}

static void
resume_body(struct exchange *exchange)
{
	exchange->starved = false;
	if (!exchange->done)
		curl_easy_pause(exchange->easy, CURLPAUSE_CONT);
}

int
exchange_write(struct exchange *exchange, const void *bytes, size_t len, struct abx_error *err)
{
	if (interrupt_check(err) < 0)
		return -1;
	exchange->unsent = bytes;
	exchange->unsent_len = len;
	resume_body(exchange);
	if (drive(exchange, is_starved, err) < 0)
		return -1;
	if (exchange->done)
		return check_status(exchange, err) < 0 ? -1 : link_broke(exchange, err);
	return 0;
}

ssize_t
exchange_read(struct exchange *exchange, const void **ret_bytes, struct abx_error *err)
{
	if (exchange->lent) {
		exchange->received.len = 0;
		exchange->grace_ms = 0;
		if (interrupt_check(err) < 0 || drive(exchange, has_received, err) < 0)
			return -1;
	}
	exchange->lent = true;
	*ret_bytes = exchange->received.data;
	if (exchange->received.len == 0 && exchange->result != CURLE_OK)
		return link_broke(exchange, err);
	return (ssize_t)exchange->received.len;
}

int64_t
exchange_length(const struct exchange *exchange)
{
	curl_off_t length = -1;

	curl_easy_getinfo(exchange->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
	return length;
}

void
exchange_limit_wait(struct exchange *exchange, int ms)
{
	exchange->wait_left_ms = ms;
}

int
exchange_end_body(struct exchange *exchange, struct abx_error *err)
{
	if (!exchange->starved)
		return 0;
	exchange->body_ended = true;
	resume_body(exchange);
	return drive(exchange, has_sent_body, err);
}

int
exchange_finish(struct exchange *exchange, json_object **ret_answer, struct abx_error *err)
{
	if (exchange_end_body(exchange, err) < 0 || drive(exchange, is_done, err) < 0 ||
	    check_status(exchange, err) < 0)
		return -1;
	if (exchange->result != CURLE_OK)
		return link_broke(exchange, err);
	if (ret_answer != NULL &&
	    (*ret_answer = js_parse(buf_text(&exchange->received), exchange->received.len, err)) == NULL)
		return error_recode(err, ABX_INTERNAL, "the engine's answer");
	return 0;
}

int
http_send(const struct connection *connection, const struct http_request *request, json_object **ret_answer,
    struct abx_error *err)
{
	auto_exchange struct exchange *exchange = exchange_start(connection, request, err);

	return exchange == NULL ? -1 : exchange_finish(exchange, ret_answer, err);
}

int
http_send_once(const struct invocation *inv, const char *sandbox, const struct http_request *request,
    json_object **ret_answer, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, sandbox, err) < 0)
		return -1;
	return http_send(&connection, request, ret_answer, err);
}

int
http_read_file(const struct connection *connection, const char *path, uint64_t offset, size_t len, struct buf *bytes,
    struct abx_error *err)
{
	auto_exchange struct exchange *exchange = exchange_open(connection, err, "GET", "/files/content", .path = path);
	ssize_t received = exchange == NULL ? -1 : 0;
	const void *part;

	while (exchange != NULL && len > 0 && (received = exchange_read(exchange, &part, err)) > 0) {
		size_t skipped = min_size(offset, received), wanted = min_size(received - skipped, len);

		buf_add(bytes, (const char *)part + skipped, wanted);
		offset -= skipped;
		len -= wanted;
	}
	return received < 0 ? -1 : 0;
}

int
http_clean_up(const struct connection *connection, const char *route, struct abx_error *err)
{
	const struct http_request request = { "DELETE", route, .grace_ms = GRACE_CLEANUP_MS };

	if (http_send(connection, &request, NULL, err) == 0)
		return 0;
	/* Deleting is safe to repeat, and the first try may have met an engine or a provider that was dying. */
	return http_send(connection, &request, NULL, err);
}

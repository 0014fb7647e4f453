/* One request and its answer, attempt by attempt. */
#include <bsd/stdlib.h>

#include "plugins/cloud/lane.h"
#include "plugins/cloud/reply.h"
#include "plugins/cloud/wait.h"

#define ATTEMPTS_MAX 4
#define BACK_OFF_FIRST_MS 100
#define BACK_OFF_BUDGET_MS 20000
#define SEND_SIZE (256 * KIB)
#define NEVER INT64_MAX

struct cloud_stream {
	struct cloud cloud;
	struct cloud_request request;
	struct cloud_message message;
	struct lane *lane;
	struct curl_slist *headers;
	bool repeatable, sent;

	struct js_bytes unsent;
	bool starved, body_ended;

	struct cloud_reply reply;
	bool head_ended, lent;
	size_t body_max;
};

static size_t
on_head(char *line, size_t, size_t len, void *arg)
{
	struct cloud_stream *stream = arg;

	if (reply_add_line(&stream->reply, line, len) && stream->reply.status >= 200)
		stream->head_ended = true;
	return stream->reply.head.len > REPLY_HEAD_MAX ? 0 : len;
}

static size_t
on_body(char *bytes, size_t, size_t len, void *arg)
{
	buf_add(&((struct cloud_stream *)arg)->reply.body, bytes, len);
	return len;
}

static size_t
on_body_wanted(char *bytes, size_t, size_t capacity, void *arg)
{
	struct cloud_stream *stream = arg;
	size_t len = min_size(capacity, stream->unsent.len);

	if (len == 0) {
		stream->starved = !stream->body_ended;
		return stream->starved ? CURL_READFUNC_PAUSE : 0;
	}
	memcpy(bytes, stream->unsent.data, len);
	stream->unsent.data += len;
	stream->unsent.len -= len;
	return len;
}

/* When a reused connection dies unanswered, libcurl sends the request again, which could run a command twice. */
static int
on_sending(void *arg, char *, char *, int, int)
{
	struct cloud_stream *stream = arg;

	if (stream->sent && !stream->repeatable)
		return CURL_PREREQFUNC_ABORT;
	stream->sent = true;
	return CURL_PREREQFUNC_OK;
}

static void
set_body(struct cloud_stream *stream, CURL *easy)
{
	const struct cloud_request *request = &stream->request;
	const struct js_bytes *body = &stream->message.body;

	if (request->streams_body) {
		curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)(request->stream_size ?: -1));
		curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)SEND_SIZE);
		curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_body_wanted);
		curl_easy_setopt(easy, CURLOPT_READDATA, stream);
	} else if (body->data != NULL || list_index(JS_CHOICES("POST", "PUT", "PATCH"), request->method) >= 0) {
		curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->len);
		curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body->data ?: "");
	} else if (streq(request->method, "HEAD")) {
		curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
	}
}

static void
end_attempt(struct cloud_stream *stream)
{
	lane_release(&stream->lane);
	curl_slist_free_all(take(&stream->headers));
	cloud_reply_release(&stream->reply);
	stream->sent = stream->head_ended = false;
}

static void
begin_attempt(struct cloud_stream *stream)
{
	stream->lane = lane_take(&stream->cloud, &stream->message);

	/* A name without a value keeps libcurl from adding that header itself. */
	stream->headers = xcheck(curl_slist_append(NULL, "Expect:"));
	if (stream->message.content_type == NULL)
		stream->headers = xcheck(curl_slist_append(stream->headers, "Content-Type:"));
	for (size_t i = 0; i < stream->message.headers.count; i++)
		stream->headers = xcheck(curl_slist_append(stream->headers, stream->message.headers.items[i]));

	CURL *easy = stream->lane->easy;
	set_body(stream, easy);
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, stream->request.method);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, stream->headers);
	curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
	curl_easy_setopt(easy, CURLOPT_PREREQDATA, stream);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, stream);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, stream);
}

static bool
needs_caller(void *arg)
{
	const struct cloud_stream *stream = arg;

	return stream->starved || stream->head_ended;
}

static bool
is_over_limit(void *arg)
{
	const struct cloud_stream *stream = arg;

	return stream->reply.body.len > stream->body_max;
}

static int
read_more_than(struct cloud_stream *stream, size_t len, int64_t deadline_ms, struct abx_error *err)
{
	stream->body_max = len;
	return lane_drive(stream->lane, is_over_limit, stream, deadline_ms, err);
}

/* Give the caller the reply as it stands. */
static void
report(struct cloud_stream *stream, bool with_body)
{
	struct cloud_reply *reply = stream->request.reply;

	if (reply == NULL)
		return;
	cloud_reply_release(reply);
	reply->status = stream->reply.status;
	buf_add(&reply->head, buf_text(&stream->reply.head), stream->reply.head.len);
	if (with_body) {
		reply->body = stream->reply.body;
		stream->reply.body = (struct buf){ 0 };
	}
}

/* Work until the server wants more of the body, or has answered with success. */
static int
advance(struct cloud_stream *stream, struct abx_error *err)
{
	if (lane_drive(stream->lane, needs_caller, stream, NEVER, err) < 0)
		return -1;
	if (!stream->head_ended)
		return stream->lane->done ? lane_error(stream->lane, stream->sent, err) : 0;
	if (stream->reply.status / 100 == 2)
		return 0;

	/* The status is the news, even if its body breaks off. */
	read_more_than(stream, REPLY_COMPLAINT_MAX, monotonic_ms() + CLOUD_SILENCE_MS, err);
	return reply_error(&stream->reply, &stream->cloud, &stream->message, err);
}

static int
read_whole(struct cloud_stream *stream, struct abx_error *err)
{
	if (read_more_than(stream, CLOUD_ANSWER_MAX, NEVER, err) < 0)
		return -1;
	if (is_over_limit(stream))
		return error_set(
		    err, ABX_PROVIDER, "the answer of %s is over %zu MiB", stream->cloud.name, CLOUD_ANSWER_MAX / MIB);
	return stream->lane->result == CURLE_OK ? 0 : lane_error(stream->lane, true, err);
}

static bool
is_repeatable(const struct cloud_request *request)
{
	if (request->streams_body || request->repeat == CLOUD_ONCE)
		return false;
	return request->repeat == CLOUD_SAFE ||
	    list_index(JS_CHOICES("GET", "HEAD", "PUT", "DELETE"), request->method) >= 0;
}

/* How long to wait before the next attempt, or -1 if there should be none.  A hook can make a failure final. */
static int64_t
back_off_ms(const struct cloud_stream *stream, int attempt, const struct abx_error *err)
{
	int status = stream->reply.status;
	bool passing = err->code == ABX_CONNECTION ||
	    ((status == 429 || status >= 500) &&
		(err->code == ABX_QUOTA || err->code == ABX_PROVIDER || err->code == ABX_PROVIDER_TIMEOUT));
	int64_t asked_ms = reply_retry_after_ms(&stream->reply), own_ms = BACK_OFF_FIRST_MS << (attempt - 1);

	if (!stream->repeatable || !passing || attempt == ATTEMPTS_MAX)
		return -1;
	return asked_ms >= 0 ? asked_ms : own_ms + arc4random_uniform(own_ms);
}

static struct cloud_stream *
start(const struct cloud *cloud, const struct cloud_request *request, bool whole, struct abx_error *err)
{
	auto_stream struct cloud_stream *stream = xalloc(sizeof(*stream));
	int64_t give_up_ms = monotonic_ms() + BACK_OFF_BUDGET_MS;

	*stream = (struct cloud_stream){ *cloud, *request, .repeatable = is_repeatable(request) };
	report(stream, false);
	for (int attempt = 1; cloud_compose(&stream->message, cloud, &stream->request, err) == 0; attempt++) {
		begin_attempt(stream);
		if (advance(stream, err) == 0 && (!whole || read_whole(stream, err) == 0)) {
			report(stream, whole);
			return take(&stream);
		}
		report(stream, true);

		int64_t pause_ms = back_off_ms(stream, attempt, err);
		end_attempt(stream);
		if (pause_ms < 0 || monotonic_ms() + pause_ms > give_up_ms ||
		    cloud_sleep(request->call, pause_ms, err) < 0)
			break;
	}
	return NULL;
}

void
cloud_stream_release(struct cloud_stream **slot)
{
	auto_free struct cloud_stream *stream = take(slot);

	if (stream == NULL)
		return;
	end_attempt(stream);
	cloud_message_release(&stream->message);
}

struct cloud_stream *
cloud_open(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err)
{
	return start(cloud, request, false, err);
}

void
cloud_stream_follow(struct cloud_stream *stream, struct epp_call *call)
{
	stream->lane->cancel_fd = call->cancel_fd;
}

int
cloud_send(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err)
{
	auto_stream struct cloud_stream *stream = start(cloud, request, true, err);

	return stream != NULL ? 0 : -1;
}

static int
send_body(struct cloud_stream *stream, struct abx_error *err)
{
	stream->starved = false;
	if (!stream->lane->done)
		curl_easy_pause(stream->lane->easy, CURLPAUSE_CONT);
	if (advance(stream, err) == 0)
		return 0;
	report(stream, true);
	return -1;
}

int
cloud_write(struct cloud_stream *stream, const void *bytes, size_t len, struct abx_error *err)
{
	stream->unsent = (struct js_bytes){ bytes, len };
	if (send_body(stream, err) < 0)
		return -1;
	if (stream->unsent.len > 0)
		return error_set(err, ABX_CONNECTION, "%s answered before it had the whole body", stream->cloud.name);
	return 0;
}

int
cloud_finish(struct cloud_stream *stream, struct abx_error *err)
{
	stream->body_ended = true;
	if (send_body(stream, err) < 0 || read_whole(stream, err) < 0)
		return -1;
	report(stream, true);
	return 0;
}

int
cloud_await(struct cloud_stream *stream, int64_t deadline_ms, struct abx_error *err)
{
	if (stream->lent)
		stream->reply.body.len = 0;
	stream->lent = false;
	return read_more_than(stream, 0, deadline_ms, err);
}

ssize_t
cloud_read(struct cloud_stream *stream, const void **ret_bytes, struct abx_error *err)
{
	const struct buf *body = &stream->reply.body;

	if (cloud_await(stream, NEVER, err) < 0)
		return -1;
	if (body->len == 0 && stream->lane->result != CURLE_OK)
		return lane_error(stream->lane, true, err);
	stream->lent = true;
	*ret_bytes = body->data;
	return (ssize_t)body->len;
}

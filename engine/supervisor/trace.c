#include "engine/supervisor/trace.h"

#include "engine/server/loop.h"
#include "epp/redact.h"
#include "epp/text.h"

#define NAME_MAX_LEN 64
#define TRACES_MAX 64
#define UNREAD_MAX MIB
#define IDLE_MS 60000
#define STRING_SHOWN_MAX 200
#define LINE_SHOWN_MAX 2000
#define MASK "***"

struct trace {
	TAILQ_ENTRY(trace) entry;
	uint64_t cause;
	char *name;
	json_object *accounts, *lines;
	size_t unread, dropped;
	struct watch expiry;
};

static TAILQ_HEAD(, trace) traces = TAILQ_HEAD_INITIALIZER(traces);
static size_t trace_count;

static void
trace_free(void *arg)
{
	struct trace *trace = arg;

	TAILQ_REMOVE(&traces, trace, entry);
	trace_count--;
	watch_stop(&trace->expiry);
	js_release(&trace->accounts);
	js_release(&trace->lines);
	free(trace->name);
	free(trace);
}

/* Finding a trace keeps it alive, and makes it the last to give way to a new one. */
static struct trace *
find_named(const char *name)
{
	struct trace *trace;

	TAILQ_FOREACH (trace, &traces, entry)
		if (streq(trace->name, name))
			break;
	if (trace != NULL) {
		TAILQ_REMOVE(&traces, trace, entry);
		TAILQ_INSERT_TAIL(&traces, trace, entry);
		timer_start(&trace->expiry, IDLE_MS);
	}
	return trace;
}

static struct trace *
find_current(void)
{
	struct trace *trace;

	TAILQ_FOREACH (trace, &traces, entry)
		if (trace->cause == loop_cause)
			break;
	return trace;
}

int
trace_open(const char *name, uint64_t *ret_cause, struct abx_error *err)
{
	static uint64_t last_cause;
	struct trace *trace = is_set(name) ? find_named(name) : NULL;

	if (is_set(name) && trace == NULL) {
		if (strlen(name) > NAME_MAX_LEN)
			return error_set(err, ABX_BAD_VALUE, "X-Abx-Trace is longer than %d bytes", NAME_MAX_LEN);
		if (trace_count++ == TRACES_MAX)
			trace_free(TAILQ_FIRST(&traces));
		trace = xalloc(sizeof(*trace));
		*trace = (struct trace){
			.cause = ++last_cause, .name = xstrdup(name), .accounts = js_array(), .lines = js_array()
		};
		TAILQ_INSERT_TAIL(&traces, trace, entry);
		timer_init(&trace->expiry, trace_free, trace);
		timer_start(&trace->expiry, IDLE_MS);
	}
	*ret_cause = trace != NULL ? trace->cause : 0;
	return 0;
}

bool
trace_any(void)
{
	return trace_count > 0;
}

static bool
admits(const struct trace *trace, json_object *secrets)
{
	js_foreach (account, trace->accounts)
		if (account == secrets)
			return true;
	return false;
}

void
trace_admit(json_object *secrets)
{
	struct trace *trace = find_current();

	if (trace != NULL && !admits(trace, secrets))
		js_append(trace->accounts, js_ref(secrets));
}

static json_object *
shortened(const char *text, size_t len, size_t limit)
{
	if (len <= limit)
		return js_string_len(text, len);

	auto_buf struct buf start = { 0 };
	size_t kept = limit - utf8_unfinished(text, limit);
	buf_add(&start, text, kept);
	buf_printf(&start, "...(%zu more bytes)", len - kept);
	return js_string_len(start.data, start.len);
}

/* Members that hold what no manifest declares as secret: a sandbox's own tokens, and the user's variables. */
static bool
is_sensitive(const char *key)
{
	for (const char *const *word = JS_CHOICES("token", "secret", "password"); *word != NULL; word++)
		if (strcasestr(key, *word) != NULL)
			return true;
	return list_index(JS_CHOICES("env", "envs", "headers"), key) >= 0;
}

/* redact_json passes over a secret that is very short or no string. */
static bool
is_secret(json_object *secrets, json_object *value)
{
	js_foreach (secret, secrets)
		if (json_object_equal(secret, value))
			return true;
	return false;
}

/* Secrets go before a string is cut, or half of one would show. */
static json_object *
fit_to_show(json_object *secrets, json_object *value, bool sensitive)
{
	json_object *copy;

	if (js_is(value, json_type_object)) {
		copy = js_object();
		js_foreach_member (member, value)
			js_set(copy,
			    JS_OWN(
				member.key, fit_to_show(secrets, member.value, sensitive || is_sensitive(member.key))));
		return copy;
	}
	if (js_is(value, json_type_array)) {
		copy = js_array();
		js_foreach (item, value)
			js_append(copy, fit_to_show(secrets, item, sensitive));
		return copy;
	}
	if (value != NULL && (sensitive || is_secret(secrets, value)))
		return js_string(MASK);
	if (!js_is(value, json_type_string))
		return js_ref(value);

	auto_json json_object *masked = redact_json(secrets, value);
	return shortened(json_object_get_string(masked), json_object_get_string_len(masked), STRING_SHOWN_MAX);
}

void
trace_message(json_object *secrets, pid_t pid, char direction, json_object *message)
{
	struct trace *trace = find_current();

	if (trace == NULL || !admits(trace, secrets))
		return;
	if (trace->unread > UNREAD_MAX) {
		trace->dropped++;
		return;
	}

	auto_json json_object *shown = fit_to_show(secrets, message, false);
	auto_free char *line = xformat("%d %c %s", pid, direction, js_as_text(shown));
	auto_free char *safe = redact(secrets, line, strlen(line));
	js_append(trace->lines, shortened(safe, strlen(safe), LINE_SHOWN_MAX));
	trace->unread += min_size(strlen(safe), LINE_SHOWN_MAX);
}

json_object *
trace_read(const char *name)
{
	struct trace *trace = find_named(name);

	if (trace == NULL)
		return js_object(JS_OWN("lines", js_array()), JS_INT("dropped", 0));

	json_object *answer = js_object(JS_OWN("lines", trace->lines), JS_INT("dropped", (int64_t)trace->dropped));
	trace->lines = js_array();
	trace->unread = trace->dropped = 0;
	return answer;
}

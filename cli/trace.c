#include "cli/trace.h"

#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "epp/text.h"

#define POLL_MS 50

static struct {
	char *header, *route;
	struct worker follower;
	pthread_mutex_t lock; /* of engine */
	struct engine_record engine;
	bool refused;
} trace = { .lock = PTHREAD_MUTEX_INITIALIZER };

json_object *
trace_fetch(void)
{
	auto_json json_object *answer = NULL;
	struct abx_error err;
	int64_t dropped = 0;

	pthread_mutex_lock(&trace.lock);
	struct engine_record engine = trace.engine;
	pthread_mutex_unlock(&trace.lock);
	if (engine.port == 0 || trace.refused)
		return js_array();

	/* The grace lets the last read through.  An engine that has gone is the command's own business. */
	if (http_call(NULL, &answer, &err, "POST", trace.route, .engine = &engine, .grace_ms = GRACE_CLEANUP_MS,
		.unseen = true) < 0 &&
	    err.code == ABX_NO_ROUTE) {
		output_notice("the running engine cannot trace; `abx provider engine stop` makes way for a new one");
		trace.refused = true;
	}

	json_object *lines = js_has(answer, "lines") ? js_ref(js_get(answer, "lines")) : js_array();
	if (js_read(answer, &err, JS_FIELD("dropped", &dropped)) == 0 && dropped > 0) {
		auto_free char *note = xformat("- %lld messages came too fast, and are not shown", (long long)dropped);

		js_append(lines, js_string(note));
	}
	return lines;
}

static void
follow(void *)
{
	for (bool last = false; !last;) {
		last = interrupt_wait(POLL_MS);

		auto_json json_object *lines = trace_fetch();
		js_foreach (line, lines)
			output_notice("epp %s", js_as_text(line));
	}
}

void
trace_record(void)
{
	char name[21];

	if (trace.header != NULL)
		return;
	random_name(name, sizeof(name));
	trace.header = xformat("X-Abx-Trace: %s", name);
	trace.route = xformat("/traces/%s/read", name);
}

int
trace_begin(const struct invocation *inv, struct abx_error *err)
{
	const char *variable = getenv("ABX_EPP_TRACE");
	bool wanted = flag_given(inv, "trace");

	if (!wanted && is_set(variable) && !text_to_bool(variable, &wanted))
		return error_set(err, ABX_CONFIG, "ABX_EPP_TRACE must be 1 or 0");
	if (!wanted)
		return 0;
	trace_record();
	return worker_start(&trace.follower, follow, NULL, err);
}

const char *
trace_header(const struct engine_record *engine)
{
	pthread_mutex_lock(&trace.lock);
	trace.engine = *engine;
	pthread_mutex_unlock(&trace.lock);
	return trace.header;
}

void
trace_end(void)
{
	worker_stop(&trace.follower);
}

#include "cli/e2b/launched.h"

#include "cli/job.h"
#include "epp/text.h"

/* The SDKs need a number, which not every provider has.  These lie above any real pid. */
#define FIRST_MADE_UP_PID (1 << 30)

static json_object *
note_new(struct memo *memo, json_object *id)
{
	static int64_t made_up = FIRST_MADE_UP_PID;
	bool is_pid = js_is(id, json_type_int) && js_as_number(id) >= 0 && js_as_number(id) < FIRST_MADE_UP_PID;
	json_object *note = js_object(JS_OWN("pid", is_pid ? js_ref(id) : js_int(made_up++)), JS_REF("id", id));

	if (!is_pid && id != NULL)
		js_set(memo->processes, JS_REF(js_as_text(id), note));
	return note;
}

json_object *
launched_add(struct call *call, json_object *id)
{
	json_object *note = note_new(call->memo, id);

	js_set(note, JS_REF("config", js_get(call->body, "process")), JS_REF("tag", js_get(call->body, "tag")));
	if (id != NULL)
		js_set(call->memo->processes, JS_REF(js_as_text(id), note));
	return note;
}

json_object *
launched_by_id(struct memo *memo, json_object *id)
{
	return js_ref(js_get(memo->processes, js_as_text(id))) ?: note_new(memo, id);
}

json_object *
launched_select(struct call *call, struct abx_error *err)
{
	json_object *selector = js_get(call->body, "process");
	const char *tag = NULL;
	int64_t pid = 0;

	if (js_read_text(selector, err, JS_FIELD("pid", &pid, .max = UINT32_MAX), JS_FIELD("tag", &tag)) < 0)
		return NULL;
	if (tag == NULL && pid > 1 && pid < FIRST_MADE_UP_PID) {
		auto_json json_object *id = js_int(pid);

		return launched_by_id(call->memo, id);
	}

	json_object *latest = NULL;
	js_foreach_member (note, call->memo->processes)
		if (tag != NULL ? streq(js_as_string(js_get(note.value, "tag")) ?: "", tag)
				: launched_pid(note.value) == pid)
			latest = note.value;
	if (latest == NULL)
		error_set(err, ABX_NO_RESOURCE, "the sandbox has no such process: %.200s", js_as_text(selector));
	return js_ref(latest);
}

int64_t
launched_pid(json_object *note)
{
	return (int64_t)js_as_number(js_get(note, "pid"));
}

void
launched_remove(struct memo *memo, json_object *note)
{
	const char *id = js_as_text(js_get(note, "id"));

	if (js_get(memo->processes, id) == note)
		js_remove(memo->processes, id);
}

char *
launched_route(json_object *note, const char *rest)
{
	return job_route(js_as_text(js_get(note, "id")), rest);
}

int
launched_read_size(struct call *call, int64_t *cols, int64_t *rows, struct abx_error *err)
{
	return js_read_text(js_get(js_get(call->body, "pty"), "size"), err,
	    JS_FIELD("cols", cols, .required = true, .min = 1, .max = UINT16_MAX),
	    JS_FIELD("rows", rows, .required = true, .min = 1, .max = UINT16_MAX));
}

void
launched_write_exec(struct buf *script, const struct launch *launch)
{
	buf_add_text(script, "exec env --");
	js_foreach_member (variable, launch->envs) {
		auto_free char *assignment = xformat("%s=%s", variable.key, js_as_string(variable.value));

		text_add_shell_word(script, assignment);
	}
	text_add_shell_word(script, launch->cmd);
	js_foreach (word, launch->args)
		text_add_shell_word(script, js_as_string(word));
	buf_add_text(script, "\n");
}

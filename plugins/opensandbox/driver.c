#include "plugins/opensandbox/driver.h"

#include "epp/text.h"
#include "plugins/cloud/feed.h"
#include "plugins/cloud/shell_script.h"

struct job {
	struct feed events;
	bool keeps_line_ends; /* only later versions of execd do */
};

static const struct cloud *
cloud_of(const struct shell *shell)
{
	return &container_of(shell, const struct execd, shell)->cloud;
}

static void
release(void *job)
{
	feed_release(&((struct job *)job)->events);
	free(job);
}

static void *
start(const struct shell *shell, const struct shell_job *wish, struct abx_error *err)
{
	auto_buf struct buf line = { 0 };

	buf_add_text(&line, "exec");
	for (const char *const *word = wish->argv; *word != NULL; word++)
		text_add_shell_word(&line, *word);

	auto_json json_object *body = js_object(JS_STR("command", buf_text(&line)), JS_OWN("envs", js_copy(wish->env)));
	struct cloud_stream *stream = cloud_open(
	    cloud_of(shell), &(struct cloud_request){ "POST", "/command", .json = body, .call = wish->call }, err);
	if (stream == NULL)
		return NULL;

	struct job *job = xalloc(sizeof(*job));
	job->events.stream = stream;
	return job;
}

static void
add_line(struct job *job, struct js_bytes line, struct buf *text)
{
	bool has_end = line.len > 0 && memchr(line.data, '\n', line.len) != NULL;

	job->keeps_line_ends |= has_end && line.len > 1;
	buf_add(text, line.data, line.len);
	if (!has_end && !job->keeps_line_ends)
		buf_add_text(text, "\n");
}

/* An error's value is the exit code, or else why nothing was started. */
static enum shell_event
read_ending(json_object *error, struct abx_error *err)
{
	const char *value = js_as_text(js_get(error, "evalue"));
	int64_t code;

	if (text_to_int(value, &code))
		return SHELL_ENDED;
	return error_set(err, ABX_EXECUTION, "execd cannot start the command: %s", value);
}

/* execd holds the stream open for a second after its last event, so that is not waited for. */
static enum shell_event
next(void *process, int64_t deadline_ms, struct buf text[2], struct abx_error *err)
{
	struct job *job = process;
	auto_json json_object *event = NULL;
	int status = feed_await(&job->events, deadline_ms, err);

	if (status == 0)
		return SHELL_LATE;
	while (status > 0 && (status = execd_next_event(&job->events, &event, err)) > 0) {
		const char *type = js_as_text(js_get(event, "type"));

		if (streq(type, "stdout") || streq(type, "stderr"))
			add_line(
			    job, js_as_bytes(js_get(event, "text")), &text[streq(type, "stdout") ? EPP_OUT : EPP_ERR]);
		else if (streq(type, "error"))
			return read_ending(js_get(event, "error"), err);
		else if (streq(type, "execution_complete"))
			return SHELL_ENDED;
	}
	if (status == 0 && job->events.ended)
		return error_set(err, ABX_CONNECTION, "execd ended the stream before the command had ended");
	return status < 0 ? SHELL_FAILED : SHELL_OUTPUT;
}

/* execd expands variables in a path, and nothing escapes a $.  So such a path is reached by a passing symlink. */
struct alias {
	const struct shell *shell;
	char *link;
};

#define auto_alias __attribute__((cleanup(alias_release)))

static void
alias_release(struct alias *alias)
{
	struct abx_error ignored;

	if (alias->link != NULL)
		shell_script_run(
		    alias->shell, &(struct shell_errand){ "rm -f \"$1\"", .args = CLOUD_ARGS(alias->link) }, &ignored);
	free_at(&alias->link);
}

static const char *
plain_path(struct alias *alias, const char *path, struct abx_error *err)
{
	char unique[17];

	if (strchr(path, '$') == NULL)
		return path;
	random_name(unique, sizeof(unique));
	alias->link = xformat("/tmp/.abx-link-%s", unique);

	const struct shell_errand errand = { "ln -s \"$1\" \"$2\"", CLOUD_ARGS(path, alias->link),
		.failure = ABX_FILE };
	return shell_script_run(alias->shell, &errand, err) == 0 ? alias->link : NULL;
}

/* execd finds only parts that have a file name. */
static void
add_part(struct buf *form, const char *boundary, const char *name, struct js_bytes content)
{
	buf_printf(
	    form, "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n\r\n", boundary, name, name);
	buf_add(form, content.data, content.len);
	buf_add_text(form, "\r\n");
}

static int
put(const struct shell *shell, const char *path, struct js_bytes content, struct epp_call *call, struct abx_error *err)
{
	auto_alias struct alias alias = { shell, NULL };
	auto_buf struct buf form = { 0 };
	struct js_bytes text;
	char boundary[33];

	if ((path = plain_path(&alias, path, err)) == NULL)
		return -1;

	auto_json json_object *metadata = js_object(JS_STR("path", path));
	text.data = js_print(metadata, &text.len);
	random_name(boundary, sizeof(boundary));
	add_part(&form, boundary, "metadata", text);
	add_part(&form, boundary, "file", content);
	buf_printf(&form, "--%s--\r\n", boundary);

	auto_free char *type = xformat("multipart/form-data; boundary=%s", boundary);
	return cloud_send(cloud_of(shell),
	    &(struct cloud_request){ "POST", "/files/upload", .bytes = { form.data, form.len }, .content_type = type,
		.call = call, .repeat = CLOUD_SAFE },
	    err);
}

static struct cloud_stream *
get(const struct shell *shell, const char *path, struct epp_call *call, struct abx_error *err)
{
	auto_alias struct alias alias = { shell, NULL };

	if ((path = plain_path(&alias, path, err)) == NULL)
		return NULL;
	return cloud_open(cloud_of(shell),
	    &(struct cloud_request){
		"GET", "/files/download", .query = CLOUD_PAIRS(CLOUD_PAIR("path", path)), .call = call },
	    err);
}

const struct shell_driver driver = { start, next, release, .stores_output = true, put, get };

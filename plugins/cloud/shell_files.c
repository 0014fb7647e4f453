#include "plugins/cloud/shell_files.h"

#include <inttypes.h>

#include "plugins/cloud/params.h"
#include "plugins/cloud/shell_script.h"

#define DEPTH_MAX 64
#define PART_SIZE (8 * MIB)

static int
run(const struct shell *shell, const char *action, const char *path, struct shell_errand errand, struct abx_error *err)
{
	errand.text = shell_verbs_script();
	errand.failure = ABX_FILE;

	int status = shell_script_run(shell, &errand, err);
	if (status <= 0)
		return status;
	shell_verbs_classify(status, err);
	return error_wrap(err, "cannot %s %s", action, path);
}

int
shell_files_stat(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	const char *path;

	if (params_path(call, &path, err) < 0 ||
	    run(shell, "describe", path,
		(struct shell_errand){ .args = CLOUD_ARGS("describe", path), .call = call, .output = &text }, err) < 0)
		return -1;

	char *cursor = buf_text(&text);
	call->result = shell_verbs_read_entry(&cursor, text.data + text.len, "");
	return call->result != NULL ? 0 : error_set(err, ABX_PROVIDER, "stat does not describe %s", path);
}

/* The folder's path stays at the front of the output. */
static int
send_entries(const struct shell_errand *errand, struct abx_error *err)
{
	auto_buf struct buf lines = { 0 };
	struct buf *text = errand->output;
	char *folder = buf_text(text), *first = folder + strlen(folder) + 1, *cursor = first, *end = folder + text->len;

	if (first > end)
		return 0;
	for (json_object *entry; (entry = shell_verbs_read_entry(&cursor, end, folder)) != NULL; js_release(&entry))
		buf_printf(&lines, "%s\n", js_print(entry, NULL));
	memmove(first, cursor, end - cursor);
	text->len -= cursor - first;
	return epp_write(errand->call, EPP_OUT, buf_text(&lines), lines.len, err);
}

static int
send_bytes(const struct shell_errand *errand, struct abx_error *err)
{
	size_t len = errand->output->len;

	errand->output->len = 0;
	return epp_write(errand->call, EPP_OUT, errand->output->data, len, err);
}

int
shell_files_walk(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	const char *path;
	int64_t depth = 1;

	if (params_path(call, &path, err) < 0 ||
	    js_read(call->params, err, JS_FIELD("depth", &depth, .min = 1, .max = DEPTH_MAX)) < 0)
		return -1;

	auto_free char *digits = xformat("%" PRId64, depth);
	return run(shell, "list", path,
	    (struct shell_errand){ .args = CLOUD_ARGS("walk", path, digits),
		.call = call,
		.output = &text,
		.drain = send_entries,
		.is_long = depth > 1,
		.opens_call = true },
	    err);
}

int
shell_files_pack(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf bytes = { 0 };
	const char *path;

	if (params_path(call, &path, err) < 0)
		return -1;
	return run(shell, "pack", path,
	    (struct shell_errand){ .args = CLOUD_ARGS("pack", path),
		.call = call,
		.output = &bytes,
		.drain = send_bytes,
		.is_long = true,
		.opens_call = true },
	    err);
}

int
shell_files_mkdir(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	if (params_path(call, &path, err) < 0)
		return -1;
	return run(
	    shell, "make", path, (struct shell_errand){ .args = CLOUD_ARGS("make_folder", path), .call = call }, err);
}

int
shell_files_move(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	const char *source, *destination;

	if (js_read(call->params, err, JS_FIELD("source", &source, .required = true),
		JS_FIELD("destination", &destination, .required = true)) < 0)
		return -1;
	return run(shell, "move", source,
	    (struct shell_errand){ .args = CLOUD_ARGS("move", source, destination), .call = call }, err);
}

int
shell_files_remove(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	if (params_path(call, &path, err) < 0 || shell_verbs_check_removable(path, err) < 0)
		return -1;
	return run(
	    shell, "remove", path, (struct shell_errand){ .args = CLOUD_ARGS("remove", path), .call = call }, err);
}

/* Of a file that grows meanwhile, this is the part that was there at the start. */
static int
pass_on(struct cloud_stream *stream, size_t size, struct epp_call *call, struct abx_error *err)
{
	const void *bytes;
	ssize_t len;

	while ((len = cloud_read(stream, &bytes, err)) > 0 && size > 0) {
		if (epp_write(call, EPP_OUT, bytes, min_size(len, size), err) < 0)
			return -1;
		size -= min_size(len, size);
	}
	if (size == 0)
		return 0;
	return len < 0 ? -1 : error_set(err, ABX_CONNECTION, "the download ended %zu bytes early", size);
}

/* A small file comes with the answer that describes it. */
int
shell_files_download(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_free char *limit = xformat("%zu", SHELL_SCRIPT_DATA_MAX);
	auto_stream struct cloud_stream *stream = NULL;
	auto_buf struct buf answer = { 0 };
	const char *path;
	char *absolute;

	if (params_path(call, &path, err) < 0 ||
	    run(shell, "read", path,
		(struct shell_errand){ .args = CLOUD_ARGS("fetch", path, limit), .call = call, .output = &answer },
		err) < 0)
		return -1;

	size_t head_len = strlen(buf_text(&answer)) + 1, size = strtoull(answer.data, &absolute, 10);
	if (head_len > answer.len || *absolute++ != ' ')
		return error_set(err, ABX_PROVIDER, "stat does not describe %s", path);
	if (size <= SHELL_SCRIPT_DATA_MAX)
		size = answer.len - head_len;
	else if ((stream = shell->driver->get(shell, absolute, call, err)) == NULL)
		return -1;

	auto_json json_object *info = js_object(JS_INT("size", (int64_t)size));
	if (epp_open(call, info, err) < 0)
		return -1;
	return stream != NULL ? pass_on(stream, size, call, err)
			      : epp_write(call, EPP_OUT, answer.data + head_len, size, err);
}

/* Short only at the end of the input. */
static int
read_part(struct epp_call *call, struct buf *part, struct abx_error *err)
{
	ssize_t len = 1;

	for (part->len = 0; part->len < PART_SIZE && len > 0; part->len += len) {
		size_t room = min_size(PART_SIZE - part->len, SHELL_SCRIPT_DATA_MAX);

		if ((len = epp_read(call, buf_reserve(part, room), room, err)) < 0)
			return -1;
	}
	return 0;
}

/* Parts need no length in advance, and each is safe to send again. */
static int
send_parts(const struct shell *shell, const char *path, const char *draft, struct buf *part, struct epp_call *call,
    struct abx_error *err)
{
	auto_buf struct buf absolute = { 0 };

	if (run(shell, "write", path,
		(struct shell_errand){ .args = CLOUD_ARGS("prepare", draft), .output = &absolute }, err) < 0)
		return -1;
	for (size_t number = 0; part->len > 0; number++) {
		auto_free char *name = xformat("%s.parts/%08zu", buf_text(&absolute), number);

		if (shell->driver->put(shell, name, (struct js_bytes){ part->data, part->len }, call, err) < 0)
			return -1;
		if (part->len < PART_SIZE)
			break;
		if (read_part(call, part, err) < 0)
			return -1;
	}
	return 0;
}

/* Turn the call's input into a draft whose name goes after prefix, for a verb with up to two more arguments. */
static int
receive(const struct shell *shell, const char *path, const char *prefix, const char *const verb[3],
    struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf part = { 0 };
	struct abx_error ignored;
	char suffix[17];

	random_name(suffix, sizeof(suffix));

	auto_free char *draft = xformat("%s" SHELL_VERBS_DRAFT_PREFIX "%s", prefix, suffix);
	struct shell_errand assemble = { .args = CLOUD_ARGS("assemble", verb[0], draft, verb[1], verb[2]) };
	if (epp_open(call, NULL, err) < 0 || read_part(call, &part, err) < 0)
		return -1;
	if (part.len <= SHELL_SCRIPT_DATA_MAX) {
		assemble.data = (struct js_bytes){ buf_text(&part), part.len };
	} else if (send_parts(shell, path, draft, &part, call, err) < 0) {
		run(shell, "remove", draft, (struct shell_errand){ .args = CLOUD_ARGS("discard", draft) }, &ignored);
		return -1;
	}
	return run(shell, "write", path, assemble, err);
}

int
shell_files_upload(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	const char *path;
	int64_t mode = -1;

	if (params_path(call, &path, err) < 0 || js_read(call->params, err, JS_FIELD("mode", &mode, .max = 0777)) < 0 ||
	    shell_verbs_check_writable(path, err) < 0)
		return -1;

	auto_free char *prefix = xcheck(strndup(path, shell_verbs_name_in(path) - path));
	auto_free char *octal = mode < 0 ? xstrdup("") : xformat("%" PRIo64, mode);
	return receive(shell, path, prefix, CLOUD_ARGS("commit", shell_verbs_name_in(path), octal), call, err);
}

int
shell_files_unpack(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	if (params_path(call, &path, err) < 0)
		return -1;

	auto_free char *prefix = xformat("%s/", path);
	return receive(shell, path, prefix, CLOUD_ARGS("unpack", NULL), call, err);
}

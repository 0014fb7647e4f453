#include "plugins/e2b/template.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "plugins/cloud/pages.h"
#include "plugins/cloud/wait.h"
#include "plugins/e2b/dockerfile.h"
#include "plugins/e2b/layer.h"
#include "plugins/envd/snapshots.h"

#define BLOCK_SIZE (256 * KIB)
#define LOG_TAIL 700

static const char *folder;

void
template_set_folder(const char *path)
{
	folder = xstrdup(path);
}

int
template_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed = cloud_all_pages(
	    &control.api, &(struct cloud_request){ "GET", "/v2/templates", .call = call }, &CONTROL_PAGING, err);

	if (listed == NULL)
		return -1;

	json_object *templates = js_array();
	js_foreach (template, listed)
		if (streq(js_as_text(js_get(template, "buildStatus")), "ready"))
			js_append(templates,
			    js_object(
				JS_REF("ref", js_at(js_get(template, "aliases"), 0) ?: js_get(template, "templateID")),
				JS_REF("created_at", js_get(template, "createdAt"))));
	call->result = js_object(JS_OWN("templates", templates));
	return 0;
}

static int
open_scratch(struct abx_error *err)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	return fd >= 0 ? fd : error_errno(err, ABX_PROVIDER, "cannot make a file in %s", folder);
}

static int
receive_context(struct epp_call *call, int context, struct abx_error *err)
{
	auto_free char *block = xalloc(BLOCK_SIZE);
	ssize_t len;

	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, block, BLOCK_SIZE, err)) > 0)
		if (write_all(context, block, len) < 0)
			return error_errno(err, ABX_PROVIDER, "cannot keep the build context in %s", folder);
	return (int)len;
}

/* The link is signed and leads to a storage service, which must not get the key. */
static int
upload(json_object *link, int fd, struct epp_call *call, struct abx_error *err)
{
	auto_free char *origin = xstrdup(js_as_text(js_get(link, "url"))), *block = xalloc(BLOCK_SIZE);
	auto_free struct cloud_pair *headers = xalloc((js_count(js_get(link, "headers")) + 1) * sizeof(*headers));
	char *slash = strstr(origin, "://") != NULL ? strchr(strstr(origin, "://") + 3, '/') : NULL;
	struct cloud_pair *next = headers;
	struct stat st;
	ssize_t len;

	if (slash == NULL || fstat(fd, &st) < 0)
		return error_set(err, ABX_PROVIDER, "E2B gave no usable link for an upload");
	js_foreach_member (header, js_get(link, "headers"))
		if (strcasecmp(header.key, "Content-Length") != 0)
			*next++ = CLOUD_SECRET(header.key, js_as_string(header.value));

	auto_free char *target = xstrdup(slash);
	*slash = '\0';

	const struct cloud storage = { "E2B's storage", origin, .headers = headers };
	auto_stream struct cloud_stream *stream = cloud_open(&storage,
	    &(struct cloud_request){ "PUT", target, .is_signed_link = true, .streams_body = true,
		.stream_size = st.st_size, .content_type = "", .call = call },
	    err);
	if (stream == NULL)
		return -1;
	for (off_t at = 0; at < st.st_size; at += len)
		if ((len = pread(fd, block, BLOCK_SIZE, at)) <= 0)
			return error_errno(err, ABX_PROVIDER, "cannot read a layer back");
		else if (cloud_write(stream, block, len, err) < 0)
			return -1;
	return cloud_finish(stream, err);
}

/* Turn the translation's COPY into E2B's. */
static int
provide_files(const char *template, json_object *step, int context, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *rest = js_ref(js_get(step, "args"));
	auto_fd int fd = open_scratch(err);
	struct layer layer = { .fd = fd };

	if (fd < 0 || layer_make(&layer, context, js_get(step, "sources"), js_as_string(js_at(rest, 0)), err) < 0)
		return -1;

	auto_free char *source = layer.source;
	json_object *args = js_strings(JS_CHOICES(source));
	js_foreach (arg, rest)
		js_append(args, js_ref(arg));
	js_remove(step, "sources");
	js_set(step, JS_OWN("args", args), JS_STR("filesHash", layer.hash));

	auto_json json_object *link = cloud_json(&control.api,
	    &(struct cloud_request){ "GET", "/templates/{}/files/{}", CLOUD_ARGS(template, layer.hash), .call = call },
	    err);
	if (link == NULL)
		return -1;
	return js_is_bool(js_get(link, "present"), true) ? 0 : upload(link, fd, call, err);
}

static int
report_failure(json_object *state, struct abx_error *err)
{
	json_object *reason = js_get(state, "reason"), *entries = js_get(reason, "logEntries");
	auto_buf struct buf log = { 0 };

	js_foreach (entry, js_count(entries) > 0 ? entries : js_get(state, "logEntries"))
		buf_printf(&log, "\n%s", js_as_text(js_get(entry, "message")));
	return error_set(err, ABX_CREATION, "the build failed: %.600s%s", js_as_text(js_get(reason, "message")),
	    buf_text(&log) + log.len - min_size(log.len, LOG_TAIL));
}

static int
run_build(const char *const *ids, json_object *recipe, int context, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the build", SNAPSHOTS_LIMIT_MS, .call = call };

	js_foreach (step, js_get(recipe, "steps"))
		if (js_has(step, "sources") && provide_files(ids[0], step, context, call, err) < 0)
			return -1;
	if (cloud_send(&control.api,
		&(struct cloud_request){ "POST", "/v2/templates/{}/builds/{}", ids, .json = recipe, .call = call },
		err) < 0)
		return -1;
	do {
		auto_json json_object *state = cloud_json(&control.api,
		    &(struct cloud_request){ "GET", "/templates/{}/builds/{}/status", ids, .call = call }, err);
		const char *status = js_as_text(js_get(state, "status"));

		if (state == NULL)
			return -1;
		if (!streq(status, "building") && !streq(status, "waiting"))
			return streq(status, "ready") ? 0 : report_failure(state, err);
	} while (cloud_poll_pause(&poll, err) == 0);
	return -1;
}

int
template_build(struct epp_call *call, struct abx_error *err)
{
	const char *tag, *dockerfile = "Dockerfile", *ids[] = { NULL, NULL, NULL };
	auto_fd int context = open_scratch(err);
	auto_json json_object *recipe = NULL;
	auto_free char *text = NULL;
	struct abx_error ignored;

	if (context < 0 ||
	    js_read(call->params, err, JS_FIELD("tag", &tag, .required = true), JS_FIELD("dockerfile", &dockerfile)) <
		0 ||
	    receive_context(call, context, err) < 0 || (text = layer_read_file(context, dockerfile, err)) == NULL ||
	    (recipe = dockerfile_translate(text, err)) == NULL)
		return -1;

	auto_json json_object *wish = js_object(JS_STR("name", tag));
	auto_json json_object *made =
	    cloud_json(&control.api, &(struct cloud_request){ "POST", "/v3/templates", .json = wish }, err);
	if (cloud_expect(&control.api, made, err, JS_FIELD("templateID", &ids[0], .required = true),
		JS_FIELD("buildID", &ids[1], .required = true)) < 0)
		return -1;
	if (run_build(ids, recipe, context, call, err) < 0) {
		cloud_send(&control.api, &(struct cloud_request){ "DELETE", "/templates/{}", .args = ids }, &ignored);
		return -1;
	}
	call->result = js_object(JS_STR("ref", tag));
	return 0;
}

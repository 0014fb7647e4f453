#include "plugins/docker/image.h"

#include "epp/base64.h"
#include "epp/text.h"
#include "plugins/cloud/feed.h"

#define DEFAULT_BASE "python:3.13-slim"
#define HUB "docker.io"
#define HUB_LOGIN "https://index.docker.io/v1/" /* the name under which a build looks for the Hub's credentials */
#define LOG_TAIL 800
#define BLOCK_SIZE (128 * KIB)

static struct {
	char *base, *registry;
	char *pull_login, *build_login; /* headers' values, or NULL */
} settings;

static char *
encode_login(json_object *login)
{
	struct buf text = { 0 };
	size_t len;
	const char *json = js_print(login, &len);

	base64url_add(&text, json, len);
	while (text.len % 4 != 0)
		buf_add_text(&text, "=");
	return buf_take(&text);
}

int
image_configure(json_object *config, struct abx_error *err)
{
	const char *base = NULL, *registry = NULL, *username = NULL, *password = NULL;

	if (js_read(config, err, JS_FIELD("base_image", &base), JS_FIELD("registry", &registry),
		JS_FIELD("registry_username", &username), JS_FIELD("registry_password", &password)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	settings.base = xstrdup(is_set(base) ? base : DEFAULT_BASE);
	settings.registry = xstrdup(is_set(registry) ? registry : HUB);
	if (strchr(settings.registry, '/') != NULL)
		return error_set(
		    err, ABX_CONFIG, "the option \"registry\" must be a host, as an image's name starts: ghcr.io");
	if (!is_set(password))
		return 0;

	const char *server = streq(settings.registry, HUB) ? HUB_LOGIN : settings.registry;
	auto_json json_object *login = js_object(
	    JS_STR("username", username ?: ""), JS_STR("password", password), JS_STR("serveraddress", server));
	auto_json json_object *logins = js_object(JS_REF(server, login));
	settings.pull_login = encode_login(login);
	settings.build_login = encode_login(logins);
	return 0;
}

const char *
image_of_template(const char *template)
{
	return streq(template, "base") ? settings.base : template;
}

json_object *
image_inspect(const char *name, struct epp_call *call, struct abx_error *err)
{
	json_object *image = daemon_json((struct cloud_request){ "GET", "/images/{}/json", CLOUD_ARGS(name),
					     .call = call, .not_found = ABX_NO_TEMPLATE },
	    err);

	if (image == NULL && err->code == ABX_BAD_VALUE)
		error_recode(err, ABX_NO_TEMPLATE, "\"%.200s\" is not an image's name", name);
	return image;
}

/* A pull or a build answers 200 at once, and then lines of progress, of which one may be its failure. */
static int
check_progress(struct feed *feed, struct buf *log, struct abx_error *err)
{
	size_t len;

	for (const char *line; (line = feed_line(feed, &len)) != NULL;) {
		auto_json json_object *event = js_parse(line, len, err);
		const char *failure = js_as_string(js_get(js_get(event, "errorDetail"), "message"))
		    ?: js_as_string(js_get(event, "error"));

		buf_add_text(log, js_as_string(js_get(event, "stream")) ?: "");
		if (log->len > LOG_TAIL)
			buf_drop_front(log, log->len - LOG_TAIL);
		if (failure != NULL) {
			auto_free char *tail = text_printable(buf_text(log), log->len);

			return error_set(
			    err, ABX_CREATION, "%.500s%s%s", failure, is_set(tail) ? "; the log ends: " : "", tail);
		}
	}
	return 0;
}

/* Docker's rule: a name's first part is a registry if it looks like a host. */
static bool
is_from_our_registry(const char *name)
{
	auto_free char *first = xformat("%.*s", (int)strcspn(name, "/"), name);
	bool is_host = !streq(first, name) &&
	    (strpbrk(first, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") != NULL || streq(first, "localhost"));

	return streq(is_host ? first : HUB, settings.registry);
}

static int
follow_pull(struct feed *feed, struct abx_error *err)
{
	auto_buf struct buf log = { 0 };

	while (!feed->ended)
		if (feed_await(feed, INT64_MAX, err) < 0 || check_progress(feed, &log, err) < 0)
			return -1;
	return 0;
}

static int
pull(const char *name, struct epp_call *call, struct abx_error *err)
{
	const char *last = strrchr(name, '/') ?: name, *login = is_from_our_registry(name) ? settings.pull_login : NULL;
	const struct cloud *daemon = daemon_reach(call, err);
	auto_feed struct feed progress = { 0 };

	if (daemon != NULL)
		progress.stream = cloud_open(daemon,
		    &(struct cloud_request){ "POST", "/images/create", .call = call, .silence_ms = CLOUD_FOREVER,
			/* Without any tag, it would pull them all. */
			.query = CLOUD_PAIRS(CLOUD_PAIR("fromImage", name),
			    CLOUD_PAIR("tag", strchr(last, ':') == NULL ? "latest" : NULL)),
			.headers = CLOUD_PAIRS(CLOUD_SECRET("X-Registry-Auth", login)) },
		    err);
	if (progress.stream != NULL && follow_pull(&progress, err) == 0)
		return 0;

	/* Daemons pass a registry's "no such tag" on with any status, or none. */
	bool is_missing =
	    err->code == ABX_NO_RESOURCE || err->code == ABX_BAD_VALUE || strstr(err->msg, "manifest unknown") != NULL;
	error_recode(err, is_missing ? ABX_NO_TEMPLATE : ABX_CREATION, "cannot pull the image %.200s", name);
	return error_suggest(err,
	    "Check the name. A private image needs the options registry, registry_username and registry_password.");
}

json_object *
image_inspect_or_pull(const char *name, struct epp_call *call, struct abx_error *err)
{
	json_object *image = image_inspect(name, call, err);

	if (image != NULL || err->code != ABX_NO_TEMPLATE || has_prefix(name, IMAGE_OWN_PREFIX))
		return image;
	return pull(name, call, err) < 0 ? NULL : image_inspect(name, call, err);
}

static int
send_context(struct cloud_stream *stream, struct epp_call *call, struct abx_error *err)
{
	auto_free char *block = xalloc(BLOCK_SIZE);
	ssize_t len;

	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, block, BLOCK_SIZE, err)) > 0)
		if (cloud_write(stream, block, len, err) < 0)
			return -1;
	return len < 0 ? -1 : cloud_finish(stream, err);
}

int
image_build(const char *name, const char *dockerfile, json_object *labels, const char *network_mode,
    struct epp_call *call, struct abx_error *err)
{
	const struct cloud *daemon = daemon_reach(call, err);
	auto_reply struct cloud_reply reply = { 0 };
	auto_buf struct buf log = { 0 };
	/* Quiet, the daemon sends the log only if the build fails. */
	struct cloud_request request = { "POST", "/build", .call = call, .silence_ms = CLOUD_FOREVER, .reply = &reply,
		.query = CLOUD_PAIRS(CLOUD_PAIR("t", name), CLOUD_PAIR("dockerfile", dockerfile),
		    CLOUD_PAIR("labels", js_print(labels, NULL)), CLOUD_PAIR("networkmode", network_mode),
		    CLOUD_PAIR("forcerm", "1"), CLOUD_PAIR("q", "1")),
		.headers = CLOUD_PAIRS(CLOUD_SECRET("X-Registry-Config", settings.build_login)), .streams_body = true,
		.content_type = "application/x-tar" };
	auto_stream struct cloud_stream *stream = daemon != NULL ? cloud_open(daemon, &request, err) : NULL;

	if (stream == NULL || send_context(stream, call, err) < 0)
		return error_wrap(err, "the build failed");
	buf_add_text(&reply.body, "\n");

	auto_feed struct feed progress = { .lines.pending = reply.body };
	reply.body = (struct buf){ 0 };
	return check_progress(&progress, &log, err) < 0 ? error_wrap(err, "the build failed") : 0;
}

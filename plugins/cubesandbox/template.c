#include "plugins/cubesandbox/template.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "plugins/cloud/wait.h"
#include "plugins/envd/snapshots.h"

#define BLOCK_SIZE (256 * KIB)
#define LOG_TAIL 900

static struct {
	const char *repository, *username, *password, *layer_size;
} settings;

int
template_configure(json_object *config, struct abx_error *err)
{
	if (js_read(config, err, JS_FIELD("image_repository", &settings.repository),
		JS_FIELD("registry_username", &settings.username), JS_FIELD("registry_password", &settings.password),
		JS_FIELD("writable_layer_size", &settings.layer_size)) < 0)
		return -1;
	settings = (typeof(settings)){ xstrdup(settings.repository), xstrdup(settings.username),
		xstrdup(settings.password), xstrdup(settings.layer_size) };
	return 0;
}

int
template_list(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed =
	    cloud_json(&control.api, &(struct cloud_request){ "GET", "/templates", .call = call }, err);

	if (listed == NULL)
		return -1;

	json_object *templates = js_array();
	js_foreach (template, listed)
		if (strcasecmp(js_as_text(js_get(template, "status")), "ready") == 0)
			js_append(templates,
			    js_object(JS_REF("ref", js_get(template, "templateID")),
				JS_REF("created_at", js_get(template, "createdAt"))));
	call->result = js_object(JS_OWN("templates", templates));
	return 0;
}

/* Docker may stop reading because it has failed; its log then says why. */
static int
feed(int input, struct epp_call *call, struct abx_error *err)
{
	auto_free char *block = xalloc(BLOCK_SIZE);
	ssize_t len;

	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, block, BLOCK_SIZE, err)) > 0 &&
	    write_all_unless(input, block, len, call->cancel_fd) == 0)
		continue;
	return len < 0 ? -1 : 0;
}

static int
report_failure(const char *verb, int log, struct abx_error *err)
{
	char tail[LOG_TAIL];
	off_t size = lseek(log, 0, SEEK_END);
	ssize_t len = pread(log, tail, sizeof(tail), size - (off_t)min_size(size, sizeof(tail)));

	return error_set(err, ABX_CREATION, "docker %s failed: %.*s", verb, len > 0 ? (int)len : 0, tail);
}

/* libpipeline is not for threads. */
static int
run_docker(const char *const *argv, bool takes_context, struct epp_call *call, struct abx_error *err)
{
	auto_fd int log = memfd_create("log", MFD_CLOEXEC), ours = -1, theirs = -1;
	posix_spawn_file_actions_t actions;
	int outcome;
	pid_t pid;

	if (log < 0 || pipe_to_child(&ours, &theirs, true) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot start docker");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	errno = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (errno != 0) {
		error_errno(err, ABX_CONFIG, "cannot start docker");
		return error_suggest(err, "Install Docker, which builds the image for a CubeSandbox template.");
	}
	close_at(&theirs);

	auto_fd int process = pidfd_open(pid, 0);
	int status = takes_context ? feed(ours, call, err) : 0;
	if (status < 0) /* before end-of-file, which would pass for the end of the context */
		kill(pid, SIGKILL);
	close_at(&ours);
	if (process >= 0 && await_fd(process, POLLIN, call->cancel_fd) < 0)
		kill(pid, SIGKILL);
	waitpid(pid, &outcome, 0);
	return status < 0 ? -1 : outcome != 0 ? report_failure(argv[1], log, err) : 0;
}

static int
await_template(const char *const *ids, struct epp_call *call, struct abx_error *err)
{
	struct cloud_poll poll = { "the template", SNAPSHOTS_LIMIT_MS, .call = call };

	do {
		auto_json json_object *state = cloud_json(&control.api,
		    &(struct cloud_request){ "GET", "/templates/{}/builds/{}/status", ids, .call = call }, err);
		const char *status = js_as_text(js_get(state, "status"));

		if (state == NULL || strcasecmp(status, "ready") == 0)
			return state != NULL ? 0 : -1;
		if (strcasecmp(status, "error") == 0 || strcasecmp(status, "failed") == 0) {
			error_set(err, ABX_CREATION, "CubeSandbox made no template of the image: %s",
			    js_as_text(js_get(state, "message")));
			return error_suggest(
			    err, "The image must start envd on port %d, as cubesandbox-base does.", ENVD_PORT);
		}
	} while (cloud_poll_pause(&poll, err) == 0);
	return -1;
}

static int
register_image(const char *image, const char *tag, struct epp_call *call, struct abx_error *err)
{
	json_object *ports = js_array();
	const char *ids[] = { NULL, NULL, NULL };
	struct abx_error ignored;

	js_append(ports, js_int(ENVD_PORT));
	js_append(ports, js_int(ENVD_CODE_PORT));

	auto_json json_object *wish =
	    js_object(JS_STR("image", image), JS_STR("name", tag), JS_STR("writableLayerSize", settings.layer_size),
		JS_OWN("exposedPorts", ports), JS_INT("probePort", ENVD_PORT), JS_STR("probePath", "/health"),
		JS_OPTIONAL(JS_STR("registryUsername", settings.username)),
		JS_OPTIONAL(JS_STR("registryPassword", settings.password)));
	auto_json json_object *job =
	    cloud_json(&control.api, &(struct cloud_request){ "POST", "/templates", .json = wish }, err);
	if (job == NULL)
		return error_wrap(err, "cannot register %s", image);
	if (js_read(job, err, JS_FIELD("templateID", &ids[0], .required = true),
		JS_FIELD("jobID", &ids[1], .required = true)) < 0)
		return error_recode(err, ABX_PROVIDER, "the answer of CubeAPI");
	if (await_template(ids, call, err) < 0) {
		cloud_send(&control.api, &(struct cloud_request){ "DELETE", "/templates/{}", .args = ids }, &ignored);
		return -1;
	}
	call->result = js_object(JS_STR("ref", ids[0]));
	return 0;
}

int
template_build(struct epp_call *call, struct abx_error *err)
{
	const char *tag, *dockerfile = "Dockerfile";

	if (js_read(call->params, err, JS_FIELD("tag", &tag, .required = true), JS_FIELD("dockerfile", &dockerfile)) <
	    0)
		return -1;
	if (settings.repository == NULL) {
		error_set(err, ABX_CONFIG, "a build needs the option \"image_repository\"");
		return error_suggest(
		    err, "Name a repository that Docker here can push to and the cluster can pull from.");
	}

	auto_free char *image = xformat("%s:%s", settings.repository, tag);
	if (run_docker(CLOUD_ARGS("docker", "build", "--tag", image, "--file", dockerfile, "-"), true, call, err) < 0 ||
	    run_docker(CLOUD_ARGS("docker", "push", "--", image), false, call, err) < 0)
		return -1;
	return register_image(image, tag, call, err);
}

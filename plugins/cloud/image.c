#include "plugins/cloud/image.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "plugins/cloud/cloud.h"

#define BLOCK_SIZE (256 * KIB)
#define LOG_TAIL 900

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
		return error_suggest(err, "Install Docker, which builds the image.");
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

char *
cloud_image_publish(const char *repository, struct epp_call *call, struct abx_error *err)
{
	const char *tag, *dockerfile = "Dockerfile";

	if (js_read(call->params, err, JS_FIELD("tag", &tag, .required = true), JS_FIELD("dockerfile", &dockerfile)) <
	    0)
		return NULL;
	if (repository == NULL) {
		error_set(err, ABX_CONFIG, "a build needs the option \"image_repository\"");
		error_suggest(err, "Name a repository that Docker here can push to and the cluster can pull from.");
		return NULL;
	}

	auto_free char *image = xformat("%s:%s", repository, tag);
	if (run_docker(CLOUD_ARGS("docker", "build", "--tag", image, "--file", dockerfile, "-"), true, call, err) < 0 ||
	    run_docker(CLOUD_ARGS("docker", "push", "--", image), false, call, err) < 0)
		return NULL;
	return take(&image);
}

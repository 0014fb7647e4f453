/*
 * Usage: stopwatch COUNT PAUSE_MS JOB ARGUMENT...
 *
 * Does a job COUNT times, pausing before each, and prints the seconds that each took.  A job that does not
 * give the right result ends the program with status 1.
 */
#include <bsd/stdlib.h>
#include <err.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <time.h>

#include "engine/discovery.h"
#include "engine/home.h"
#include "tests/bench/client.h"

#define START_TIMEOUT_MS 10000

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long long
number(const char *text)
{
	const char *problem;
	long long value = strtonum(text, 0, INT64_MAX, &problem);

	if (problem != NULL)
		errx(2, "the number %s is %s", text, problem);
	return value;
}

static pid_t
spawn(char **argv)
{
	pid_t pid;

	if ((errno = posix_spawn(&pid, argv[0], NULL, NULL, argv, environ)) != 0)
		err(1, "%s", argv[0]);
	return pid;
}

static void
expect(const struct reply *reply, const char *text)
{
	if (strstr(reply->tail, text) == NULL)
		errx(1, "expected %s in: %s", text, reply->tail);
}

static void
run_command(const char *sandbox, const char *body)
{
	auto_free char *path = xformat("/sandboxes/%s/commands/run", sandbox);

	expect(client_request("POST", path, body), "\"exit_code\":0");
}

/* PROGRAM ARGUMENT... */
static double
time_spawn(char **args)
{
	double start = now();
	int status;

	if (waitpid(spawn(args), &status, 0) < 0 || status != 0)
		errx(1, "%s failed", args[0]);
	return now() - start;
}

/* PROGRAM ARGUMENT...: until the engine has published engine.json and answered a health request. */
static double
time_start(char **args)
{
	auto_free char *home = home_path(".");
	auto_fd int watch = inotify_init1(IN_CLOEXEC);
	auto_json json_object *health = NULL;
	struct engine_record record;

	if (watch < 0 || inotify_add_watch(watch, home, IN_MOVED_TO) < 0)
		err(1, "watch %s", home);

	double start = now();
	pid_t pid = spawn(args);

	if (poll(&(struct pollfd){ .fd = watch, .events = POLLIN }, 1, START_TIMEOUT_MS) == 1)
		health = discovery_find(&record);

	double took = now() - start;

	kill(pid, SIGTERM);
	waitpid(pid, NULL, 0);
	if (health == NULL)
		errx(1, "%s did not answer", args[0]);
	return took;
}

/* Returns the sandbox's path. */
static char *
create_and_run(const char *command, const char *wish)
{
	const struct reply *reply = client_request("POST", "/sandboxes", wish != NULL ? wish : "{}");
	struct abx_error error;
	auto_json json_object *record = js_parse(reply->tail, strlen(reply->tail), &error);
	const char *sandbox = NULL;

	if (record == NULL || js_read(record, &error, JS_FIELD("sandbox_id", &sandbox, .required = true)) < 0)
		errx(1, "create: %s", error.msg);
	run_command(sandbox, command);
	return xformat("/sandboxes/%s", sandbox);
}

/* COMMAND_JSON [CREATE_JSON]: in a new sandbox, which is left for the caller to delete. */
static double
time_create(char **args)
{
	double start = now();

	free(create_and_run(args[0], args[1]));
	return now() - start;
}

/* The same, and the sandbox is deleted. */
static double
time_cycle(char **args)
{
	double start = now();
	auto_free char *path = create_and_run(args[0], args[1]);

	client_request("DELETE", path, NULL);
	return now() - start;
}

/* SANDBOX COMMAND_JSON */
static double
time_run(char **args)
{
	double start = now();

	run_command(args[0], args[1]);
	return now() - start;
}

/* ROUTE BODY TEXT: a POST whose answer must hold TEXT. */
static double
time_post(char **args)
{
	double start = now();

	expect(client_request("POST", args[0], args[1]), args[2]);
	return now() - start;
}

/* ROUTE FILE */
static double
time_upload(char **args)
{
	double start = now();

	client_upload(args[0], args[1]);
	return now() - start;
}

/* ROUTE BYTES */
static double
time_download(char **args)
{
	double start = now();
	size_t len = client_request("GET", args[0], NULL)->len;

	if (len != (size_t)number(args[1]))
		errx(1, "downloaded %zu bytes, not %s", len, args[1]);
	return now() - start;
}

/* ROUTE COMMAND_JSON OUTPUT_BYTES */
static double
time_stream(char **args)
{
	double start = now();
	const struct reply *reply = client_request("POST", args[0], args[1]);

	expect(reply, "\"exit_code\":0");
	expect(reply, "event: end");
	if (reply->len < (size_t)number(args[2]))
		errx(1, "the events hold %zu bytes, less than the output's %s", reply->len, args[2]);
	return now() - start;
}

/* ROUTE: a key, until the terminal has echoed it. */
static double
time_echo(char **args)
{
	static bool is_open;

	if (!is_open)
		client_open_terminal(args[0]);
	is_open = true;

	double start = now();

	if (client_type('x') != 'x')
		errx(1, "the echo is not the key");
	return now() - start;
}

/* The same on a terminal of this process. */
static double
time_bare_echo(char **)
{
	static int master = -1, slave;
	char echo;

	if (master < 0 && openpty(&master, &slave, NULL, NULL, NULL) < 0)
		err(1, "openpty");

	double start = now();

	if (write(master, "x", 1) != 1 || read(master, &echo, 1) != 1 || echo != 'x')
		errx(1, "the echo is not the key");
	return now() - start;
}

static const struct job {
	const char *name;
	double (*time)(char **args);
	int least_args;
	bool connects;
} jobs[] = {
	{ "spawn", time_spawn, 1, false },
	{ "start", time_start, 1, false },
	{ "create", time_create, 1, true },
	{ "cycle", time_cycle, 1, true },
	{ "run", time_run, 2, true },
	{ "post", time_post, 3, true },
	{ "upload", time_upload, 2, true },
	{ "download", time_download, 2, true },
	{ "stream", time_stream, 3, true },
	{ "echo", time_echo, 1, true },
	{ "bare-echo", time_bare_echo, 0, false },
};

static const struct job *
find_job(int argc, char **argv)
{
	for (const struct job *job = jobs; job < jobs + countof(jobs); job++)
		if (argc >= 4 + job->least_args && streq(argv[3], job->name))
			return job;
	errx(2, "usage: stopwatch COUNT PAUSE_MS JOB ARGUMENT...");
}

int
main(int argc, char **argv)
{
	const struct job *job = find_job(argc, argv);
	long long count = number(argv[1]), pause_ms = number(argv[2]);
	/* What the timed programs print must not pass for a figure. */
	FILE *figures = xcheck(fdopen(dup(STDOUT_FILENO), "w"));
	struct abx_error error;

	if (home_init(&error) < 0)
		errx(1, "%s", error.msg);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	if (job->connects)
		client_connect();
	while (count-- > 0) {
		if (pause_ms > 0)
			usleep(pause_ms * 1000);
		fprintf(figures, "%.9f\n", job->time(argv + 4));
	}
	return fclose(figures) != 0;
}

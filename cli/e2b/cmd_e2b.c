/* abx e2b serve and run. */
#include <signal.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/cmd.h"
#include "cli/e2b/gateway.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "engine/server/loop.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

struct serving {
	int signal_fd;
	pid_t program; /* 0 without one */
	int status;
};

/* The gateway must outlast the program, whose clean-up may need it. */
static void
on_signal(void *arg)
{
	struct serving *serving = arg;
	struct signalfd_siginfo info;
	int status;

	if (read(serving->signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGCHLD) {
		if (serving->program == 0 || waitpid(serving->program, &status, WNOHANG) <= 0)
			return;
		serving->status = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
		loop_break();
	} else if (serving->program == 0) {
		loop_break();
	} else if (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP) { /* keys reach the program themselves */
		kill(serving->program, (int)info.ssi_signo);
	}
}

static int
catch_signals(sigset_t *ret_mask_before, struct abx_error *err)
{
	sigset_t caught;

	interrupt_finish();
	sigemptyset(&caught);
	for (const int *number = (int[]){ SIGINT, SIGTERM, SIGHUP, 0 }; *number != 0; number++) {
		struct sigaction action;

		/* What nohup has ignored stays ignored. */
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&caught, *number);
	}
	signal(SIGCHLD, SIG_DFL);
	sigaddset(&caught, SIGCHLD);
	sigaddset(&caught, SIGPIPE);
	sigprocmask(SIG_BLOCK, &caught, ret_mask_before);
	sigdelset(&caught, SIGPIPE);

	int fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? error_errno(err, ABX_INTERNAL, "cannot watch for signals") : fd;
}

/* A proxy could not reach the gateway, and would see its key. */
static void
bypass_proxies(void)
{
	const char *excepted = getenv("no_proxy") ?: getenv("NO_PROXY");
	auto_free char *more = xformat("%s%s" ENGINE_HOST, excepted ?: "", is_set(excepted) ? "," : "");

	for (const char *const *name = JS_CHOICES("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"); *name != NULL;
	     name++) {
		if (is_set(getenv(*name)) && !streq(excepted ?: "", "*")) {
			setenv("no_proxy", more, 1);
			setenv("NO_PROXY", more, 1);
			return;
		}
	}
}

/* Returns 0, or the status that a shell would give. */
static int
start_program(char **argv, json_object *variables, const sigset_t *mask, pid_t *ret_pid)
{
	posix_spawnattr_t attributes;

	js_foreach_member (variable, variables)
		setenv(variable.key, js_as_string(variable.value), 1);
	unsetenv("E2B_DEBUG"); /* with it, the SDKs skip the control plane */
	bypass_proxies();
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, mask);

	int cause = posix_spawnp(ret_pid, argv[0], NULL, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	if (cause == 0)
		return 0;
	output_notice("cannot run %s: %s", argv[0], strerror(cause));
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static void
print_variables(json_object *variables)
{
	if (output.json)
		output_json(variables);
	else
		js_foreach_member (variable, variables)
			output_line("export %s=%s", variable.key, js_as_string(variable.value));
	fflush(stdout);
}

static int
handle(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	struct engine_record engine;
	struct watch signals;
	sigset_t mask;

	if (connection_open(&connection, inv, NULL, err) < 0 || launch_engine(&engine, err) < 0)
		return -1;
	gateway = (struct gateway){ &connection, flag_text(inv, "template", "base"), "" };

	auto_fd int signal_fd = catch_signals(&mask, err);
	int port = signal_fd < 0 ? -1 : gateway_open((int)flag_int(inv, "port", 0), err);
	if (port < 0)
		return -1;

	struct serving serving = { .signal_fd = signal_fd };
	auto_free char *url = xformat("http://" ENGINE_HOST ":%d", port);
	auto_json json_object *variables =
	    js_object(JS_STR("E2B_API_URL", url), JS_STR("E2B_SANDBOX_URL", url), JS_STR("E2B_API_KEY", gateway.key));
	if (inv->command_words.count > 0)
		serving.status = start_program(inv->command_words.items, variables, &mask, &serving.program);
	else
		print_variables(variables);

	raise_open_files();
	watch_init(&signals, signal_fd, EV_READ, on_signal, &serving);
	watch_set(&signals, true);
	if (serving.status == 0)
		loop_run();
	watch_stop(&signals);
	gateway_close();
	return serving.status;
}

#define GATEWAY_FLAGS \
	FLAGS(FLAG("port", 0, FLAG_INT, "N", "Listen on this port of 127.0.0.1 (default: any free one)", \
		  .max = UINT16_MAX), \
	    FLAG("template", 'T', FLAG_TEXT, "NAME", "What the SDKs' default templates stand for (default: base)"), \
	    NETWORK_FLAGS)

static const struct command e2b_serve = {
	.name = "serve",
	.summary = "Serve E2B's API, and print the variables that point its SDKs here",
	.flags = GATEWAY_FLAGS,
	.handler = handle,
};

static const struct command e2b_run = {
	.name = "run",
	.summary = "Run a program on this machine with its E2B SDK pointed at abx",
	.details = "abx exits with the program's status.",
	OPERANDS("-- COMMAND...", 0),
	.takes_command = true,
	.flags = GATEWAY_FLAGS,
	.handler = handle,
};

const struct command cmd_e2b = {
	.name = "e2b",
	.summary = "Use E2B's SDKs with any provider",
	.details = "Try: abx e2b run -- python3 agent.py",
	.subcommands = SUBCOMMANDS(&e2b_serve, &e2b_run),
};

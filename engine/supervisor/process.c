#include "engine/supervisor/process.h"

#include <fcntl.h>
#include <pipeline.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "engine/home.h"
#include "epp/tree.h"

#define ERROR_TAIL_MAX (64 * KIB)
#define FLOOD_REST_MS 1

static LIST_HEAD(, process) processes;
static struct watch child_signal;
static watch_fn *when_none;

static ssize_t
read_errors(struct process *process)
{
	struct buf *tail = &process->error_tail;

	if (tail->len > 2 * ERROR_TAIL_MAX)
		buf_drop_front(tail, tail->len - ERROR_TAIL_MAX);
	return buf_read(tail, process->errors, ERROR_TAIL_MAX);
}

static void
on_errors(void *arg)
{
	struct process *process = arg;
	ssize_t len = read_errors(process);
	bool floods = len >= (ssize_t)ERROR_TAIL_MAX / 16;

	/* A flood must cost its own process, which then waits on the pipe, rather than the loop. */
	watch_set(&process->errors_readable, len != 0 && !floods);
	if (floods)
		timer_start(&process->errors_rest, FLOOD_REST_MS);
}

const struct buf *
process_error_tail(struct process *process)
{
	read_errors(process);
	return &process->error_tail;
}

static void
process_free(struct process *process)
{
	watch_stop(&process->errors_readable);
	watch_stop(&process->errors_rest);
	close_at(&process->input);
	close_at(&process->output);
	close_at(&process->errors);
	close_at(&process->tripwire[0]);
	close_at(&process->tripwire[1]);
	buf_release(&process->error_tail);
	free(process);
}

static void
reap(void *)
{
	struct process *process;
	siginfo_t info;

	/* Until the leader is reaped, its number cannot name another group. */
	while (info.si_pid = 0, waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0) {
		LIST_FOREACH (process, &processes, entry)
			if (process->pid == info.si_pid)
				break;
		if (process != NULL)
			process_signal_group(process, SIGKILL);
		waitpid(info.si_pid, NULL, 0);
		if (process == NULL)
			continue;

		auto_free char *how = info.si_code == CLD_EXITED
		    ? xformat("exited with status %d", info.si_status)
		    : xformat("was killed by signal %d (%s)", info.si_status, strsignal(info.si_status));
		LIST_REMOVE(process, entry);
		process->pid = 0;
		process->exited(how, process->arg);
		process_free(process);
	}
	if (when_none != NULL && LIST_EMPTY(&processes))
		take (&when_none)(NULL);
}

void
process_init(void)
{
	watch_init(&child_signal, SIGCHLD, EV_SIGNAL, reap, NULL);
	watch_set(&child_signal, true);
}

void
process_when_none(watch_fn *fn)
{
	when_none = fn;
	raise(SIGCHLD);
}

void
process_signal_group(const struct process *process, int signal)
{
	/* There is no group until the new process has made it. */
	if (process->pid > 0 && kill(-process->pid, signal) < 0)
		kill(process->pid, signal);
}

size_t
process_memory(pid_t pid)
{
	auto_free char *path = xformat("/proc/%d/statm", pid);
	auto_free char *sizes = read_file_at(AT_FDCWD, path, KIB, NULL);

	return sizes != NULL ? strtoul(strchrnul(sizes, ' '), NULL, 10) * (size_t)getpagesize() : 0;
}

char *
process_data_dir(const struct plugin *plugin)
{
	return home_path("providers/%s/data", plugin->manifest->id);
}

char *
process_host(const struct plugin *plugin)
{
	return plugin->manifest->command != NULL ? NULL
						 : xformat("%s/hosts/%s", home_libexec(), plugin->manifest->kind);
}

static pipecmd *
build_command(const struct plugin *plugin, json_object *environment, const char *data_dir)
{
	const char *const *inherited = JS_CHOICES("PATH", "HOME", "TMPDIR", "TEMP", "TMP", "LANG");
	auto_free char *host = process_host(plugin);
	pipecmd *command = host != NULL ? pipecmd_new_args(host, plugin->root, NULL) : NULL;

	js_foreach (item, plugin->manifest->command) {
		const char *word = js_as_string(item);
		auto_free char *resolved =
		    has_prefix(word, "./") ? xformat("%s%s", plugin->root, word + 1) : xstrdup(word);

		if (command == NULL)
			command = pipecmd_new(resolved);
		else
			pipecmd_arg(command, resolved);
	}

	pipecmd_chdir(command, data_dir);
	pipecmd_clearenv(command);
	for (char **variable = environ; *variable != NULL; variable++) {
		auto_free char *name = xcheck(strndup(*variable, strcspn(*variable, "=")));

		if ((list_index(inherited, name) >= 0 || has_prefix(name, "LC_")) && getenv(name) != NULL)
			pipecmd_setenv(command, name, getenv(name));
	}
	js_foreach_member (variable, environment)
		pipecmd_setenv(command, variable.key, js_as_string(variable.value));
	pipecmd_setenv(command, "ABX_PROVIDER_DATA_DIR", data_dir);
	pipecmd_setenv(command, "PYTHONDONTWRITEBYTECODE", "1");
	return command;
}

/* Hashing the plugin's tree here keeps it off the loop.  A mismatch is the answer to the handshake. */
static void
verify_or_refuse(const struct plugin *plugin)
{
	struct abx_error err;

	if (plugin_verify(plugin, &err) == 0)
		return;

	json_object *answer = js_object(JS_INT("id", 1), JS_OWN("error", epp_error_to_json(&err)));
	dprintf(STDOUT_FILENO, "%s\n", js_print(answer, NULL));
	_exit(1);
}

static _Noreturn void
become_provider(const struct plugin *plugin, pipecmd *command, const int stdio[3], pid_t engine)
{
	sigset_t none;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != engine || setsid() < 0)
		_exit(1);
	for (int fd = 0; fd < 3; fd++)
		dup2(stdio[fd], fd);
	closefrom(3);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	verify_or_refuse(plugin);
	pipecmd_exec(command);
}

/*
 * A parent-death signal reaches only the process itself.  This reaches its whole group: the engine alone holds
 * both ends of a pipe, and when the kernel closes one, it signals the owner of the other.
 */
static void
arm_tripwire(struct process *process)
{
	for (int end = 0; end < 2; end++) {
		fcntl(process->tripwire[end], F_SETOWN, -process->pid);
		fcntl(process->tripwire[end], F_SETSIG, SIGKILL);
		fcntl(process->tripwire[end], F_SETFL, O_ASYNC);
	}
}

static int
spawn(struct process *process, const struct plugin *plugin, pipecmd *command)
{
	auto_fd int input = -1;
	auto_fd int output = -1;
	auto_fd int errors = -1;
	pid_t engine = getpid();
	sigset_t all, previous;

	if (pipe_to_child(&process->input, &input, true) < 0 || pipe_to_child(&process->output, &output, false) < 0 ||
	    pipe_to_child(&process->errors, &errors, false) < 0 || pipe2(process->tripwire, O_CLOEXEC) < 0)
		return -1;

	/* Until the child has dropped the engine's handlers, a signal for it would be taken as one for the engine. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &previous);
	process->pid = fork();
	if (process->pid == 0)
		become_provider(plugin, command, (int[]){ input, output, errors }, engine);
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return process->pid < 0 ? -1 : 0;
}

struct process *
process_start(const struct plugin *plugin, json_object *environment, void (*exited)(const char *how, void *arg),
    void *arg, struct abx_error *err)
{
	auto_free char *data_dir = process_data_dir(plugin);
	pipecmd *command = build_command(plugin, environment, data_dir);
	struct process *process = xalloc(sizeof(*process));
	int status;

	*process = (struct process){
		.input = -1, .output = -1, .errors = -1, .tripwire = { -1, -1 }, .exited = exited, .arg = arg
	};
	if ((status = tree_make(AT_FDCWD, data_dir, 0700)) < 0)
		error_errno(err, ABX_PROVIDER_DIED, "cannot make %s", data_dir);
	else if ((status = spawn(process, plugin, command)) < 0)
		error_errno(err, ABX_PROVIDER_DIED, "cannot start the provider %s", plugin->manifest->id);
	pipecmd_free(command);
	if (status < 0) {
		process_free(process);
		return NULL;
	}

	arm_tripwire(process);
	LIST_INSERT_HEAD(&processes, process, entry);
	timer_init(&process->errors_rest, on_errors, process);
	watch_init(&process->errors_readable, process->errors, EV_READ, on_errors, process);
	watch_set(&process->errors_readable, true);
	return process;
}

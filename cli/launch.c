#include "cli/launch.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "engine/home.h"

#define START_TIMEOUT_S 15
#define POLL_FIRST_US 200
#define POLL_LAST_US 20000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct engine_record known;

char *
launch_program(void)
{
	return xformat("%s/abx-engine", home_libexec());
}

/* It outlives this process, so it must keep nothing of it: no terminal, descriptor, directory or signal state. */
static int
spawn_detached(int log, pid_t *ret_pid, struct abx_error *err)
{
	auto_free char *program = launch_program();
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	posix_spawn_file_actions_addchdir_np(&actions, "/");

	int cause = posix_spawn(ret_pid, program, &actions, &attributes, (char *[]){ program, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	errno = cause;
	return cause == 0 ? 0 : error_errno(err, ABX_INTERNAL, "cannot start %s", program);
}

static int
report_death(int status, int log, off_t log_start, struct abx_error *err)
{
	char said[512] = "";
	ssize_t len = pread(log, said, sizeof(said) - 1, log_start);

	if (len > 0 && said[len - 1] == '\n')
		said[len - 1] = '\0';
	return error_set(err, ABX_INTERNAL, "the engine failed to start (%s %d)%s%s",
	    WIFSIGNALED(status) ? "signal" : "exit status",
	    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), len > 0 ? ": " : "", said);
}

static bool
answers(struct engine_record *ret_record)
{
	auto_json json_object *health = discovery_find(ret_record);

	return health != NULL;
}

static int
start(struct engine_record *ret_record, struct abx_error *err)
{
	auto_free char *log_path = home_path("engine.log");
	auto_fd int log = open(log_path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	int64_t deadline = monotonic_ms() + (int64_t)START_TIMEOUT_S * 1000;
	pid_t pid;

	if (log < 0) {
		error_errno(err, ABX_INTERNAL, "cannot start the engine: cannot open %s", log_path);
		return error_suggest(err, "Make it writable, or set ABX_HOME to another folder.");
	}

	off_t log_start = lseek(log, 0, SEEK_END);
	if (spawn_detached(log, &pid, err) < 0)
		return -1;
	for (useconds_t pause = POLL_FIRST_US; monotonic_ms() < deadline;
	     pause += pause < POLL_LAST_US ? pause / 16 : 0) {
		int status = 0;

		usleep(pause);
		/* Status 0 means that another engine won the race, and that one will do. */
		if (pid > 0 && waitpid(pid, &status, WNOHANG) != 0)
			pid = 0;
		if (answers(ret_record))
			return 0;
		if (status != 0)
			return report_death(status, log, log_start, err);
	}
	return error_set(err, ABX_INTERNAL, "the engine did not answer within %d s of its start", START_TIMEOUT_S);
}

/* Its port may be another program's by now, or another engine's with another token. */
static bool
has_ended(pid_t pid)
{
	return waitpid(pid, NULL, WNOHANG) == pid || (kill(pid, 0) < 0 && errno == ESRCH);
}

int
launch_engine(struct engine_record *ret_record, struct abx_error *err)
{
	int status = 0;

	pthread_mutex_lock(&lock);
	if ((known.port == 0 || has_ended(known.pid)) && !answers(&known) && (status = start(&known, err)) < 0)
		known.port = 0;
	*ret_record = known;
	pthread_mutex_unlock(&lock);
	return status;
}

void
launch_forget(void)
{
	pthread_mutex_lock(&lock);
	known.port = 0;
	pthread_mutex_unlock(&lock);
}

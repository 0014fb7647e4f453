#include "plugins/ssh/openssh.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "epp/text.h"

#define ERRORS_KEPT (8 * KIB)
#define ERRORS_SHOWN 400

/* These beat the user's configuration.  A sandbox runs over there, so nothing of this machine is forwarded. */
static const char *const imposed_options[] = { "-T", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes",
	"-oNoHostAuthenticationForLocalhost=no", "-oForwardAgent=no", "-oForwardX11=no", "-oClearAllForwardings=yes",
	"-oPermitLocalCommand=no", "-oRemoteCommand=none", "-oControlMaster=no", "-oConnectTimeout=15",
	"-oServerAliveInterval=15", "-oLogLevel=ERROR" };

static int
spawn(struct openssh *program, const char *directory, const char *const *argv, struct abx_error *err)
{
	posix_spawn_file_actions_t actions;
	int ends[2];

	/* A sealed file needs no reader, and the other machine cannot make it grow. */
	if ((program->errors = memfd_create("errors", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0 ||
	    ftruncate(program->errors, ERRORS_KEPT) < 0 || fcntl(program->errors, F_ADD_SEALS, F_SEAL_GROW) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot start %s", argv[0]);
	program->socket = ends[0];

	auto_fd int theirs = ends[1];
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, program->errors, STDERR_FILENO);
	if (directory != NULL)
		posix_spawn_file_actions_addchdir_np(&actions, directory);

	int failure = posix_spawnp(&program->pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if ((errno = failure) == 0)
		return 0;
	error_errno(err, ABX_CONFIG, "cannot run %s", argv[0]);
	return error_suggest(err, "Install OpenSSH's client: sudo apt-get install openssh-client");
}

int
openssh_start(struct openssh *ssh, const struct destination *to, const char *command, struct abx_error *err)
{
	const char *argv[countof(imposed_options) + 7] = { "ssh" }, **next = argv + 1;

	next = mempcpy(next, imposed_options, sizeof(imposed_options));
	if (to->config != NULL) {
		*next++ = "-F";
		*next++ = to->config;
	}
	*next++ = "--";
	*next++ = to->host;
	*next = command;
	return spawn(ssh, to->directory, argv, err);
}

static bool
reap(struct openssh *program)
{
	int status = W_EXITCODE(1, 0); /* a failed wait must not pass for success */

	if (program->pid > 0)
		waitpid(program->pid, &status, 0);
	program->pid = 0;
	return status == 0;
}

void
openssh_stop(struct openssh *ssh)
{
	if (ssh->pid > 0)
		kill(ssh->pid, SIGKILL);
	reap(ssh);
	close_at(&ssh->socket);
	close_at(&ssh->errors);
}

/* The reason comes last, after any banner or warning. */
static char *
last_words(struct openssh *program)
{
	char said[ERRORS_KEPT + 1] = "";

	reap(program);

	size_t len = pread(program->errors, said, ERRORS_KEPT, 0) < 0 ? 0 : strlen(said);
	while (len > 0 && strchr("\r\n", said[len - 1]) != NULL)
		len--;

	const char *start = said + len - min_size(len, ERRORS_SHOWN), *line = strchr(start, '\n');
	if (start > said && line != NULL && line < said + len)
		start = line + 1;
	return len > 0 ? text_printable(start, said + len - start) : xstrdup("it ended without a word");
}

int
openssh_explain(struct openssh *ssh, const struct destination *to, struct abx_error *err)
{
	auto_free char *said = last_words(ssh);

	error_set(err, ABX_CONNECTION, "ssh to %s failed: %s", to->host, said);
	if (strstr(said, "Host key verification failed") != NULL) {
		err->code = ABX_AUTHENTICATION;
		return error_suggest(err,
		    "abx accepts only a host key that ssh already knows. Run `ssh %s`, and compare the fingerprint "
		    "with "
		    "one from the machine's owner.",
		    to->host);
	}
	if (strstr(said, "Permission denied (") != NULL) {
		err->code = ABX_AUTHENTICATION;
		return error_suggest(
		    err, "abx cannot ask for a password. Use a key, and give one with a passphrase to ssh-add.");
	}
	return error_suggest(err, "Check that `ssh %s true` works.", to->host);
}

/* -1 if it is cancelled first. */
static int
await_end_of_output(struct openssh *program, int cancel_fd)
{
	char discarded[4 * KIB];
	ssize_t len;

	shutdown(program->socket, SHUT_WR);
	fcntl(program->socket, F_SETFL, O_NONBLOCK);
	while ((len = read_unless(program->socket, discarded, sizeof(discarded), cancel_fd)) > 0)
		continue;
	return (int)len;
}

int
openssh_run(const struct destination *to, const char *command, int cancel_fd, struct abx_error *err)
{
	auto_openssh struct openssh ssh = OPENSSH_NONE;

	if (openssh_start(&ssh, to, command, err) < 0)
		return -1;
	if (await_end_of_output(&ssh, cancel_fd) < 0)
		return error_errno(err, ABX_PROVIDER, "ssh to %s", to->host);
	return reap(&ssh) ? 0 : openssh_explain(&ssh, to, err);
}

int
openssh_make_key(const char *directory, const char *name, struct abx_error *err)
{
	const char *argv[] = { "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "abx", "-f", name, NULL };
	auto_openssh struct openssh keygen = OPENSSH_NONE;

	if (spawn(&keygen, directory, argv, err) < 0)
		return -1;
	if (await_end_of_output(&keygen, -1) == 0 && reap(&keygen))
		return 0;

	auto_free char *said = last_words(&keygen);
	return error_set(err, ABX_PROVIDER, "ssh-keygen failed: %s", said);
}

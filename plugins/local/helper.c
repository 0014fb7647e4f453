#include "plugins/local/helper.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "epp/text.h"

#define TUN "/dev/net/tun"
#define PATIENCE_S 20

enum { STATUS_NO_SYSCTL = 125, STATUS_NO_TUN = 126, STATUS_NO_PROGRAM = 127 };

/* A user other than root keeps only its ambient capabilities through exec. */
static int
keep_capabilities(void)
{
	unsigned kept = 1U << CAP_NET_ADMIN | 1U << CAP_SYS_ADMIN;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { kept, kept, kept } };

	if (syscall(SYS_capset, &header, sets) < 0 ||
	    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0) < 0)
		return -1;
	return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0);
}

static int
enter(const struct helper_place *place, bool joins_network)
{
	/* Only root may shed its groups. */
	if (setns(place->user_namespace, CLONE_NEWUSER) < 0 || (setgroups(0, NULL) < 0 && errno != EPERM) ||
	    (joins_network && setns(place->net_namespace, CLONE_NEWNET) < 0) ||
	    setresgid(place->user, place->user, place->user) < 0 ||
	    setresuid(place->user, place->user, place->user) < 0)
		return -1;
	return keep_capabilities();
}

static _Noreturn void
give_up(int status, const char *what)
{
	perror(what);
	_exit(status);
}

static _Noreturn void
become_helper(const struct helper_place *place, const struct helper_task *task, int output, int errors, pid_t keeper)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL); /* an old pasta does not start with it ignored */
	/* The input may be descriptor 0 already, which dup2 would leave to close on exec. */
	if (dup2(errors, STDERR_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(task->input, STDIN_FILENO) < 0 ||
	    fcntl(STDIN_FILENO, F_SETFD, 0) < 0 || enter(place, task->joins_network) < 0)
		give_up(1, "cannot enter the sandbox's namespaces");
	/* A change of user clears the parent-death signal, so it comes last; the keeper may be dead by then. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper)
		_exit(1);
	if (!task->joins_network && open(TUN, O_RDWR | O_CLOEXEC) < 0)
		give_up(STATUS_NO_TUN, TUN);
	if (task->prepare != NULL && task->prepare() < 0)
		give_up(STATUS_NO_SYSCTL, "cannot set up the sandbox's namespace in /proc/sys");
	setenv("PATH", place->path, 1);
	execvp(task->argv[0], (char *const *)task->argv);
	give_up(STATUS_NO_PROGRAM, "cannot run it");
}

int
helper_start(
    struct helper *helper, const struct helper_place *place, const struct helper_task *task, struct abx_error *err)
{
	auto_fd int our_output = -1, output = -1, our_errors = -1, errors = -1;
	pid_t keeper = getpid(), pid = -1;

	/* The mode lets a helper that has changed its user open its stdout by name. */
	if (pipe_to_child(&our_output, &output, false) < 0 || fchmod(output, 0622) < 0 ||
	    pipe_to_child(&our_errors, &errors, false) < 0 || fcntl(errors, F_SETFL, O_NONBLOCK) < 0 ||
	    (pid = fork()) < 0)
		return error_errno(err, ABX_CREATION, "cannot start %s", task->argv[0]);
	if (pid == 0)
		become_helper(place, task, output, errors, keeper);
	*helper = (struct helper){ pid, take_fd(&our_output), take_fd(&our_errors), .package = task->package };
	snprintf(helper->name, sizeof(helper->name), "%s", task->argv[0]);
	return 0;
}

static int
explain_failure(const struct helper *helper, int errors, int status, struct abx_error *err)
{
	auto_buf struct buf said = { 0 };

	buf_read(&said, errors, KIB);
	while (said.len > 0 && said.data[said.len - 1] == '\n')
		said.len--;

	auto_free char *text = text_printable(said.data, said.len);
	error_set(
	    err, ABX_CREATION, "%s failed: %s", helper->name, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : text);
	if (WEXITSTATUS(status) == STATUS_NO_PROGRAM)
		return error_suggest(err, "Install it: sudo apt-get install %s", helper->package);
	if (WEXITSTATUS(status) == STATUS_NO_SYSCTL)
		return error_suggest(err,
		    "/proc/sys/net must be writable. Run a container with --security-opt systempaths=unconfined, or "
		    "systemd-nspawn with a network of its own.");
	if (WEXITSTATUS(status) == STATUS_NO_TUN)
		return error_suggest(err,
		    "Every user must be able to open it, as is usual: sudo modprobe tun; sudo chmod 666 " TUN ". "
		    "In a container, run it with --device " TUN ".");
	return error_suggest(err,
	    "A sandbox's network needs a kernel with tun, nf_tables and nf_conntrack, and no AppArmor or SELinux "
	    "rule against %s; see dmesg.",
	    helper->name);
}

static int
reap(struct helper *helper)
{
	int status = W_EXITCODE(1, 0); /* a failed wait must not pass for success */

	waitpid(helper->pid, &status, 0);
	helper->pid = 0;
	close_at(&helper->output);
	close_at(&helper->errors);
	return status;
}

int
helper_await(struct helper *helper, struct abx_error *err)
{
	char said[64];

	if (poll(&(struct pollfd){ .fd = helper->output, .events = POLLIN }, 1, PATIENCE_S * 1000) != 1)
		return error_set(err, ABX_CREATION, "%s did not answer within %d s", helper->name, PATIENCE_S);
	if (read(helper->output, said, sizeof(said)) > 0)
		return 1;

	auto_fd int errors = take_fd(&helper->errors);
	int status = reap(helper);
	return status == 0 ? 0 : explain_failure(helper, errors, status, err);
}

void
helper_stop(struct helper *helper)
{
	if (helper->pid == 0)
		return;
	kill(helper->pid, SIGKILL);
	reap(helper);
}

#include "plugins/local/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "plugins/local/rootfs.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define GUEST_LISTENER_FD 3

/* What the sandbox's root keeps.  They act only on what belongs to the sandbox's own ids. */
#define ROOT_CAPABILITIES \
	(1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL | \
	    1U << CAP_SETGID | 1U << CAP_SETUID)

static bool
setting_is(const char *path, const char *value)
{
	auto_free char *text = read_file_at(AT_FDCWD, path, KIB, NULL);

	return text != NULL && streq(text, value);
}

/* Hosts forbid user namespaces in several ways, and each surfaces as a plain refusal of some later step. */
static int
explain_refusal(struct abx_error *err)
{
	if (setting_is("/proc/sys/user/max_user_namespaces", "0\n")) {
		error_wrap(err, "this host forbids user namespaces (user.max_user_namespaces is 0)");
		return error_suggest(err, "Allow them: sudo sysctl -w user.max_user_namespaces=65536");
	}
	if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n")) {
		error_wrap(err, "this host forbids user namespaces (kernel.unprivileged_userns_clone is 0)");
		return error_suggest(err, "Allow them: sudo sysctl -w kernel.unprivileged_userns_clone=1");
	}
	if (geteuid() != 0 && setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")) {
		error_wrap(err, "AppArmor restricts user namespaces on this host");
		return error_suggest(err,
		    "Install abx and load its profile, share/abx/abx.apparmor, with `sudo apparmor_parser -r`; or lift "
		    "the restriction: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0");
	}
	error_wrap(err, "this host does not allow a sandbox's user namespace, or has run out of them");
	return error_suggest(err,
	    "In a container, run it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
	    "--security-opt systempaths=unconfined. A chroot cannot hold sandboxes. Otherwise raise the "
	    "user.max_*_namespaces sysctls.");
}

/*
 * A process in the sandbox can get at the file that the guest runs from, through /proc/self/exe.  Where the
 * sandbox has the id that owns that file, it must be on a read-only mount.
 */
static int
protect_guest(const struct spec *spec, int *guest, struct abx_error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (spec->ids.own == IDS_NONE)
		return 0;
	close_at(guest);
	*guest = open_tree(AT_FDCWD, spec->guest, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (*guest < 0 || mount_setattr(*guest, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_errno(err, ABX_CREATION, "cannot mount %s", spec->guest);
	return 0;
}

static int
set_up_network(struct abx_error *err)
{
	auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0 ||
	    sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0 ||
	    write_file_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", 0, 0, "0") < 0)
		return error_errno(err, ABX_CREATION, "cannot set up the sandbox's loopback");
	return 0;
}

static int
drop_privileges(const struct spec *spec, struct abx_error *err)
{
	unsigned kept = spec_has_root(spec) ? ROOT_CAPABILITIES : 0;
	struct sock_fprog filter = { spec->filter.len / sizeof(struct sock_filter),
		(struct sock_filter *)(void *)spec->filter.data };

	/* After exec, root has what is in the bounding set, and any other user has nothing. */
	if (spec_has_root(spec) && ids_become(0, err) < 0)
		return -1;
	for (unsigned capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if ((capability >= 32 || !(kept & 1U << capability)) && prctl(PR_CAPBSET_DROP, capability) < 0)
			return error_errno(err, ABX_CREATION, "cannot drop a capability");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		return error_errno(err, ABX_CREATION, "cannot load the seccomp filter");
	return 0;
}

/* Leave the guest the sandbox's /dev/null and its listener, and nothing of the keeper's. */
static int
hand_over(int guest, int listener, int keeper, struct abx_error *err)
{
	auto_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	/* A change of user clears the parent-death signal, so it comes last; the keeper may be dead by then. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&(struct pollfd){ .fd = keeper }, 1, 0) != 0)
		_exit(1);
	if (setsid() >= 0 && dup2(null, 0) >= 0 && dup2(null, 1) >= 0 && dup2(null, 2) >= 0 &&
	    dup2(listener, GUEST_LISTENER_FD) >= 0 && close_range(GUEST_LISTENER_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
		fexecve(guest, (char *[]){ "abx-guest", NULL }, (char *[]){ NULL });
	return error_errno(err, ABX_CREATION, "cannot run abx-guest");
}

/* Returns only on failure. */
static int
become_guest(
    const struct spec *spec, const struct cgroups *cgroups, int guest, int listener, int keeper, struct abx_error *err)
{
	struct overlay overlay;
	char go;

	if (read(keeper, &go, 1) != 1)
		_exit(1);
	/* Now that the keeper has placed this process, its cgroups become the roots of what the sandbox sees. */
	if (unshare(CLONE_NEWCGROUP) < 0 || (spec->ids.uid_base > 0 && setgroups(0, NULL) < 0))
		return error_errno(err, ABX_CREATION, "cannot leave the host's cgroup namespace and groups");
	if (overlay_open(&overlay, spec, err) < 0 || ids_become(spec_owner(spec), err) < 0 ||
	    protect_guest(spec, &guest, err) < 0 || rootfs_enter(spec, cgroups, &overlay, err) < 0 ||
	    set_up_network(err) < 0 || drop_privileges(spec, err) < 0)
		return -1;
	return hand_over(guest, listener, keeper, err);
}

/* The child says nothing unless it fails: its end of the socket closes as it becomes the guest. */
struct failure {
	int cause;
	struct abx_error err;
};

static int
release_child(
    const struct spec *spec, const struct cgroups *cgroups, pid_t pid, int root, int child, struct abx_error *err)
{
	struct failure failure;

	if (ids_map(&spec->ids, pid, err) < 0)
		return spec->ids.uid_base == 0 ? explain_refusal(err) : -1;
	if (cgroups_enter(cgroups, pid, err) < 0)
		return -1;
	if (ids_give(&spec->ids, root, spec_owner(spec)) < 0 || write_all(child, "", 1) < 0)
		return error_errno(err, ABX_CREATION, "cannot give the sandbox its root folder");
	if (read(child, &failure, sizeof(failure)) <= 0)
		return 0;
	*err = failure.err;
	return failure.cause == EPERM || failure.cause == EACCES ? explain_refusal(err) : -1;
}

pid_t
jail_start(const struct spec *spec, const struct cgroups *cgroups, int root, int listener, struct abx_error *err)
{
	auto_fd int guest = open(spec->guest, O_PATH | O_CLOEXEC);
	int ends[2];

	if (guest < 0)
		return error_errno(err, ABX_CREATION, "cannot open %s", spec->guest);
	/* The working directory is the one handle that carries over into a new mount namespace. */
	if (fchdir(root) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, ABX_CREATION, "cannot prepare the sandbox");

	auto_fd int child = ends[0];
	pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
	if (pid == 0) {
		struct failure failure;

		close(child);
		become_guest(spec, cgroups, guest, listener, ends[1], &failure.err);
		failure.cause = errno;
		write_all(ends[1], &failure, sizeof(failure));
		_exit(1);
	}
	close_at(&ends[1]);
	if (pid < 0) {
		error_errno(err, ABX_CREATION, "cannot make namespaces");
		return explain_refusal(err);
	}
	if (release_child(spec, cgroups, pid, root, child, err) == 0)
		return pid;
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return -1;
}

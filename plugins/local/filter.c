#include "plugins/local/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/*
 * The newest call that the list below was checked against; numbers have been the same on every architecture
 * since 424.  Later calls look unimplemented, which programs are written to expect.
 */
#define LAST_REVIEWED_CALL 452

/* What reaches past the namespaces, undoes them, or opens a large part of the kernel that few programs need. */
static const char *const denied_calls[] = {
	"mount",
	"umount",
	"umount2",
	"pivot_root",
	"chroot",
	"open_tree",
	"move_mount",
	"fsopen",
	"fsconfig",
	"fsmount",
	"fspick",
	"mount_setattr",
	"setns",
	"open_by_handle_at",
	"add_key",
	"request_key",
	"keyctl",
	"bpf",
	"perf_event_open",
	"userfaultfd",
	"io_uring_setup",
	"io_uring_enter",
	"io_uring_register",
	"fanotify_init",
	"init_module",
	"finit_module",
	"delete_module",
	"kexec_load",
	"kexec_file_load",
	"reboot",
	"swapon",
	"swapoff",
	"syslog",
	"acct",
	"quotactl",
	"quotactl_fd",
	"settimeofday",
	"clock_settime",
	"iopl",
	"ioperm",
	"modify_ldt",
	"vhangup",
	"uselib",
	"lookup_dcookie",
	"ustat",
	"sysfs",
};

static const scmp_datum_t namespace_flags[] = { CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC,
	CLONE_NEWUTS, CLONE_NEWCGROUP };

static int
deny_if(scmp_filter_ctx filter, int call, int error, struct scmp_arg_cmp condition)
{
	return seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), call, 1, condition);
}

static int
add_rules(scmp_filter_ctx filter)
{
	/* Its flags are behind a pointer, out of a filter's sight; the C library falls back to clone. */
	int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

	for (size_t i = 0; i < countof(denied_calls); i++)
		failed |=
		    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(denied_calls[i]), 0);
	for (size_t i = 0; i < countof(namespace_flags); i++) {
		struct scmp_arg_cmp has_flag = SCMP_A0(SCMP_CMP_MASKED_EQ, namespace_flags[i], namespace_flags[i]);

		failed |= deny_if(filter, SCMP_SYS(clone), EPERM, has_flag) |
		    deny_if(filter, SCMP_SYS(unshare), EPERM, has_flag);
	}
	failed |= deny_if(filter, SCMP_SYS(ioctl), EPERM, SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI));

	/* Some families, such as AF_VSOCK, know nothing of network namespaces. */
	for (scmp_datum_t family = 0; family < AF_NETLINK; family++)
		if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
			failed |= deny_if(filter, SCMP_SYS(socket), EAFNOSUPPORT, SCMP_A0(SCMP_CMP_EQ, family));
	failed |= deny_if(filter, SCMP_SYS(socket), EAFNOSUPPORT, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
	return failed | deny_if(filter, SCMP_SYS(socketpair), EAFNOSUPPORT, SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

int
filter_compile(struct buf *program, struct abx_error *err)
{
	/* libseccomp cannot match a range of calls. */
	static const struct sock_filter unreviewed[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_REVIEWED_CALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};
	scmp_filter_ctx filter = xcheck(seccomp_init(SCMP_ACT_ALLOW));
	auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
	ssize_t len = -1;

	seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a tree instead of a list */
	buf_add(program, unreviewed, sizeof(unreviewed));
	if (fd >= 0 && add_rules(filter) == 0 && seccomp_export_bpf(filter, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0)
		len = buf_read(program, fd, BPF_MAXINSNS * sizeof(struct sock_filter));
	seccomp_release(filter);
	return len > 0 ? 0 : error_set(err, ABX_PROVIDER, "cannot compile the seccomp filter");
}

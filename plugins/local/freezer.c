#include "plugins/local/freezer.h"

#include <fcntl.h>
#include <signal.h>

#include "plugins/guest/proctree.h"

#define FREEZE_TIMEOUT_MS 10000
#define STOP_TIMEOUT_MS 100
#define POLL_US 200

static int
set_frozen(const char *cgroup, bool frozen, struct abx_error *err)
{
	return cgroup_write(cgroup, "cgroup.freeze", frozen, err);
}

static void
move_in(const struct proc *proc, void *cgroup)
{
	struct abx_error it_has_ended;

	cgroup_write(cgroup, "cgroup.procs", proc->pid, &it_has_ended);
}

/* A process freezes as it enters a frozen cgroup.  Entering is put off until a pause, since it takes milliseconds. */
static bool
gather(struct freezer *freezer, const struct cgroups *cgroups, pid_t guest, const char *id, int dir)
{
	struct abx_error use_signals;
	auto_free char *cgroup = cgroups_for_freezing(cgroups, id, dir);

	if (cgroup == NULL || cgroup_write(cgroup, "cgroup.procs", guest, &use_signals) < 0)
		return false;
	set_frozen(cgroup, true, &use_signals);
	proctree_visit(guest, move_in, cgroup);
	freezer->cgroup = take(&cgroup);
	return true;
}

static int
await_frozen(const char *cgroup, struct abx_error *err)
{
	auto_free char *path = xformat("%s/cgroup.events", cgroup);

	for (int64_t deadline = monotonic_ms() + FREEZE_TIMEOUT_MS; monotonic_ms() < deadline; usleep(POLL_US)) {
		auto_free char *events = read_file_at(AT_FDCWD, path, KIB, NULL);

		if (events != NULL && strstr(events, "frozen 1") != NULL)
			return 0;
	}
	return error_set(err, ABX_EXECUTION, "a process is stuck in the kernel");
}

static bool
is_still(pid_t pid)
{
	struct proc proc;

	return !proctree_read(pid, &proc) || strchr("TtZX", proc.state) != NULL;
}

/* A parent has stopped before its children do, and goes on after them, so that no shell takes its job for suspended. */
static void
stop(const struct proc *proc, void *arg)
{
	struct freezer *freezer = arg;

	if (proc->state == 'T' || kill(proc->pid, SIGSTOP) < 0)
		return;
	buf_add(&freezer->stopped, &proc->pid, sizeof(proc->pid));
	for (int64_t deadline = monotonic_ms() + STOP_TIMEOUT_MS; !is_still(proc->pid) && monotonic_ms() < deadline;)
		usleep(POLL_US);
}

static int
freeze(
    struct freezer *freezer, const struct cgroups *cgroups, pid_t guest, const char *id, int dir, struct abx_error *err)
{
	if (freezer->cgroup != NULL || gather(freezer, cgroups, guest, id, dir))
		return set_frozen(freezer->cgroup, true, err) < 0 ? -1 : await_frozen(freezer->cgroup, err);
	stop(&(struct proc){ .pid = guest }, freezer);
	return proctree_visit(guest, stop, freezer) ? 0 : error_set(err, ABX_EXECUTION, "its processes keep forking");
}

int
freezer_pause(
    struct freezer *freezer, const struct cgroups *cgroups, pid_t guest, const char *id, int dir, struct abx_error *err)
{
	struct abx_error first_error_tells;

	if (freeze(freezer, cgroups, guest, id, dir, err) == 0)
		return 0;
	freezer_resume(freezer, &first_error_tells);
	return error_recode(err, ABX_EXECUTION, "cannot pause the sandbox");
}

int
freezer_resume(struct freezer *freezer, struct abx_error *err)
{
	const pid_t *pids = (const pid_t *)(void *)freezer->stopped.data;

	for (size_t count = freezer->stopped.len / sizeof(*pids); count > 0; count--)
		kill(pids[count - 1], SIGCONT);
	buf_release(&freezer->stopped);
	if (freezer->cgroup != NULL && set_frozen(freezer->cgroup, false, err) < 0)
		return error_recode(err, ABX_EXECUTION, "cannot resume the sandbox");
	return 0;
}

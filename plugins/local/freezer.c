#include "plugins/local/freezer.h"

#include <fcntl.h>

#include "plugins/guest/proctree.h"

#define FREEZE_TIMEOUT_MS 10000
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

static int
freeze(
    struct freezer *freezer, const struct cgroups *cgroups, pid_t guest, const char *id, int dir, struct abx_error *err)
{
	if (freezer->cgroup != NULL || gather(freezer, cgroups, guest, id, dir))
		return set_frozen(freezer->cgroup, true, err) < 0 ? -1 : await_frozen(freezer->cgroup, err);
	proctree_stop_one(guest, &freezer->stopped);
	return proctree_stop(guest, &freezer->stopped) ? 0
						       : error_set(err, ABX_EXECUTION, "its processes keep forking");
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
	proctree_continue(&freezer->stopped);
	if (freezer->cgroup != NULL && set_frozen(freezer->cgroup, false, err) < 0)
		return error_recode(err, ABX_EXECUTION, "cannot resume the sandbox");
	return 0;
}

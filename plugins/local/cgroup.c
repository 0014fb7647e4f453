#include "plugins/local/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "plugins/local/state.h"

#define MOUNT "sys/fs/cgroup"
#define CPU_PERIOD_US 100000

static int
refuse(struct abx_error *err)
{
	error_recode(err, ABX_UNSUPPORTED, "\"cpu\" and \"memory\" cannot be enforced here");
	return error_suggest(err,
	    "They need a cgroup that you may manage. Run the engine as a service with "
	    "`systemctl --user start abx` (cgroup v2), run abx as root, or leave them out.");
}

static int
write_value(const char *cgroup, const char *file, const char *text, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", cgroup, file);

	return write_file_at(AT_FDCWD, path, 0, 0, text) < 0
	    ? error_errno(err, ABX_UNSUPPORTED, "cannot write %s", path)
	    : 0;
}

int
cgroup_write(const char *cgroup, const char *file, int64_t number, struct abx_error *err)
{
	auto_free char *text = xformat("%" PRId64, number);

	return write_value(cgroup, file, text, err);
}

/* This process's cgroup in the hierarchy of a v1 controller, or in v2's for "". */
static char *
own_cgroup(const char *controller)
{
	auto_free char *table = read_file_at(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, NULL);

	for (char *rows = table, *row; (row = strsep(&rows, "\n")) != NULL;) {
		strsep(&row, ":");
		for (char *names = strsep(&row, ":"), *name; row != NULL && (name = strsep(&names, ",")) != NULL;)
			if (streq(name, controller))
				return xstrdup(streq(row, "/") ? "" : row);
	}
	return xstrdup("");
}

static bool
go_up(char *cgroup)
{
	char *slash = strrchr(cgroup, '/');

	if (slash != NULL)
		*slash = '\0';
	return slash != NULL;
}

/* v2 refuses memory to a cgroup that holds processes.  It would grant cpu, and turn threaded, so memory comes first. */
static int
enable_controllers(const char *parent, const struct spec *spec, struct abx_error *err)
{
	if (write_value(parent, "cgroup.subtree_control", "+memory", err) < 0)
		return -1;
	return spec->cpu > 0 ? write_value(parent, "cgroup.subtree_control", "+cpu", err) : 0;
}

/*
 * Make the sandbox's cgroup under the nearest of this process's own that will have it, in the hierarchy that
 * is mounted at /mount.  With limits, a v2 parent must also grant their controllers.
 */
static char *
make(const char *controller, const char *mount, const struct spec *limits, const char *id, int dir,
    struct abx_error *err)
{
	auto_free char *own = own_cgroup(controller);
	auto_free char *link = xformat(STATE_CGROUP_PREFIX "%s", controller);

	do {
		auto_free char *parent = xformat("/%s%s", mount, own);
		auto_free char *path = xformat("%s/abx-%s", parent, id);

		if (limits != NULL && !is_set(controller) && enable_controllers(parent, limits, err) < 0)
			continue;
		unlinkat(dir, link, 0);
		if (symlinkat(path, dir, link) == 0 && (mkdir(path, 0755) == 0 || errno == EEXIST))
			return take(&path);
		error_errno(err, ABX_UNSUPPORTED, "cannot make a cgroup in %s", parent);
		unlinkat(dir, link, 0);
	} while (go_up(own));
	return NULL;
}

static const char *
create(struct cgroups *cgroups, const struct spec *spec, const char *controller, const char *mount, const char *id,
    int dir, struct abx_error *err)
{
	char *path = make(controller, mount, spec, id, dir, err);

	if (path != NULL) {
		cgroups->items[cgroups->count].inside = mount;
		cgroups->items[cgroups->count++].path = path;
	}
	return path;
}

static bool
is_v2(const char *mount)
{
	auto_free char *marker = xformat("/%s/cgroup.controllers", mount);

	return access(marker, F_OK) == 0;
}

/* Swap would stretch the limit.  A kernel that does not account for it lacks the file. */
static int
limit_swap(const char *cgroup, const char *file, int64_t bytes, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", cgroup, file);

	return access(path, F_OK) < 0 ? 0 : cgroup_write(cgroup, file, bytes, err);
}

static int
create_v2(struct cgroups *cgroups, const struct spec *spec, const char *id, int dir, struct abx_error *err)
{
	const char *cgroup = create(cgroups, spec, "", MOUNT, id, dir, err);

	if (cgroup == NULL || (spec->cpu > 0 && cgroup_write(cgroup, "cpu.max", spec->cpu * CPU_PERIOD_US, err) < 0))
		return -1;
	if (spec->memory_mb == 0)
		return 0;
	return cgroup_write(cgroup, "memory.max", spec->memory_mb * (int64_t)MIB, err) < 0
	    ? -1
	    : limit_swap(cgroup, "memory.swap.max", 0, err);
}

static int
create_v1(struct cgroups *cgroups, const struct spec *spec, const char *id, int dir, struct abx_error *err)
{
	int64_t bytes = spec->memory_mb * (int64_t)MIB;
	const char *cgroup;

	if (spec->cpu > 0 &&
	    ((cgroup = create(cgroups, spec, "cpu", MOUNT "/cpu", id, dir, err)) == NULL ||
		cgroup_write(cgroup, "cpu.cfs_quota_us", spec->cpu * CPU_PERIOD_US, err) < 0))
		return -1;
	if (bytes > 0 &&
	    ((cgroup = create(cgroups, spec, "memory", MOUNT "/memory", id, dir, err)) == NULL ||
		cgroup_write(cgroup, "memory.limit_in_bytes", bytes, err) < 0 ||
		cgroup_write(cgroup, "memory.swappiness", 0, err) < 0 ||
		limit_swap(cgroup, "memory.memsw.limit_in_bytes", bytes, err) < 0))
		return -1;
	return 0;
}

int
cgroups_create(struct cgroups *cgroups, const struct spec *spec, const char *id, int dir, struct abx_error *err)
{
	if (spec->cpu == 0 && spec->memory_mb == 0)
		return 0;
	return (is_v2(MOUNT) ? create_v2 : create_v1)(cgroups, spec, id, dir, err) < 0 ? refuse(err) : 0;
}

int
cgroups_enter(const struct cgroups *cgroups, pid_t pid, struct abx_error *err)
{
	for (size_t i = 0; i < cgroups->count; i++)
		if (cgroup_write(cgroups->items[i].path, "cgroup.procs", pid, err) < 0)
			return refuse(err);
	return 0;
}

char *
cgroups_for_freezing(const struct cgroups *cgroups, const char *id, int dir)
{
	const char *mount = is_v2(MOUNT) ? MOUNT : MOUNT "/unified";
	struct abx_error none;

	if (is_v2(MOUNT) && cgroups->count > 0)
		return xstrdup(cgroups->items[0].path);
	return is_v2(mount) ? make("", mount, NULL, id, dir, &none) : NULL;
}

void
cgroups_make_way(const char *leaf)
{
	auto_free char *own = own_cgroup("");
	auto_free char *path = xformat("/" MOUNT "%s/%s", own, leaf);
	struct abx_error create_will_tell;

	if (is_v2(MOUNT) && (mkdir(path, 0755) == 0 || errno == EEXIST))
		cgroup_write(path, "cgroup.procs", getpid(), &create_will_tell);
}

#include "plugins/local/ids.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "epp/text.h"
#include "plugins/guest/passwd.h"

#define GRANT_ADVICE \
	"Install newuidmap (sudo apt-get install uidmap), and grant a range that nobody else has: " \
	"sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 \"$USER\""

json_object *
ids_to_json(const struct ids *ids)
{
	return js_object(JS_INT("own", ids->own), JS_INT("uid_base", ids->uid_base), JS_INT("gid_base", ids->gid_base));
}

int
ids_from_json(json_object *object, struct ids *ret_ids, struct abx_error *err)
{
	return js_read(object, err, JS_FIELD("own", &ret_ids->own, .required = true, .min = IDS_NONE, .max = INT32_MAX),
	    JS_FIELD("uid_base", &ret_ids->uid_base, .required = true, .max = UINT32_MAX),
	    JS_FIELD("gid_base", &ret_ids->gid_base, .required = true, .max = UINT32_MAX));
}

static int
find_range(const char *path, const struct user *user, int64_t *ret_base, struct abx_error *err)
{
	auto_free char *table = read_file_at(AT_FDCWD, path, 16 * MIB, NULL);
	auto_free char *number = xformat("%u", user->uid);
	int64_t count;

	for (char *rest = table, *row; (row = strsep(&rest, "\n")) != NULL;) {
		const char *owner = strsep(&row, ":"), *base = strsep(&row, ":");

		if (row != NULL && (streq(owner, user->name) || streq(owner, number)) && text_to_int(base, ret_base) &&
		    text_to_int(row, &count) && *ret_base > 0 && count >= IDS_COUNT - 1)
			return 0;
	}
	error_set(err, ABX_CREATION, "%s has no range of %d ids for the user %s", path, IDS_COUNT, user->name);
	return error_suggest(err, GRANT_ADVICE);
}

int
ids_find_granted(struct ids *ret_ids, struct abx_error *err)
{
	auto_free char *number = xformat("%u", geteuid());
	struct user user;

	ret_ids->own = 0;
	if (passwd_find(number, &user, err) < 0 || find_range("/etc/subuid", &user, &ret_ids->uid_base, err) < 0)
		return -1;
	return find_range("/etc/subgid", &user, &ret_ids->gid_base, err);
}

/* Only these set-id programs may map more than the caller's own id. */
static int
map_granted(const char *program, pid_t pid, id_t own, int64_t base, struct abx_error *err)
{
	auto_free char *line = xformat("%s %d 0 %u 1 1 %" PRId64 " %d", program, pid, own, base, IDS_COUNT - 1);
	char *argv[9] = { 0 }, *rest = line;
	int status = -1;
	pid_t child;

	for (size_t i = 0; rest != NULL && i + 1 < countof(argv); i++)
		argv[i] = strsep(&rest, " ");

	int failure = posix_spawnp(&child, program, NULL, NULL, argv, (char *[]){ NULL });
	if (failure == 0 && waitpid(child, &status, 0) == child && status == 0)
		return 0;
	error_set(err, ABX_CREATION, "%s cannot map the ids from %" PRId64 ": %s", program, base,
	    failure != 0 ? strerror(failure) : "it is not set-uid here, or the range is no longer granted");
	return error_suggest(err, GRANT_ADVICE);
}

static int
write_map(pid_t pid, const char *file, int64_t inside, int64_t outside, int count)
{
	auto_free char *path = xformat("/proc/%d/%s", pid, file);
	auto_free char *map = xformat("%" PRId64 " %" PRId64 " %d\n", inside, outside, count);

	return write_file_at(AT_FDCWD, path, 0, 0, map);
}

int
ids_map(const struct ids *ids, pid_t pid, struct abx_error *err)
{
	auto_free char *setgroups = xformat("/proc/%d/setgroups", pid);

	if (ids->own == IDS_NONE) {
		if (write_map(pid, "uid_map", 0, ids->uid_base, IDS_COUNT) == 0 &&
		    write_map(pid, "gid_map", 0, ids->gid_base, IDS_COUNT) == 0)
			return 0;
		error_errno(err, ABX_CREATION, "cannot map the sandbox to the host ids from %" PRId64, ids->uid_base);
		return error_suggest(
		    err, "Set the option uid_base to the first of 65,536 unused ids that this system has.");
	}
	if (ids->uid_base > 0)
		return map_granted("newuidmap", pid, geteuid(), ids->uid_base, err) < 0
		    ? -1
		    : map_granted("newgidmap", pid, getegid(), ids->gid_base, err);
	if (write_map(pid, "uid_map", ids->own, geteuid(), 1) < 0 ||
	    write_file_at(AT_FDCWD, setgroups, 0, 0, "deny") < 0 ||
	    write_map(pid, "gid_map", ids->own, getegid(), 1) < 0)
		return error_errno(err, ABX_CREATION, "cannot map the sandbox's user");
	return 0;
}

int
ids_give(const struct ids *ids, int dir, uid_t id)
{
	return ids->own == IDS_NONE ? fchown(dir, (uid_t)ids->uid_base + id, (gid_t)ids->gid_base + id) : 0;
}

int
ids_become(uid_t id, struct abx_error *err)
{
	if (setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0)
		return error_errno(err, ABX_CREATION, "cannot become the sandbox's user %d", id);
	return 0;
}

pid_t
ids_fork(const struct ids *ids, struct abx_error *err)
{
	int mapped[2];
	char go;

	if (pipe2(mapped, O_CLOEXEC) < 0)
		return error_errno(err, ABX_CREATION, "cannot make a pipe");

	auto_fd int awaited = mapped[0], told = mapped[1];
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
	if (pid < 0) {
		error_errno(err, ABX_CREATION, "cannot make a user namespace");
		return error_suggest(err, "Run `abx doctor` for the cause.");
	}
	if (pid == 0) {
		close_at(&told);
		if (read(awaited, &go, 1) != 1 || (ids->uid_base > 0 && setgroups(0, NULL) < 0) ||
		    ids_become(ids_admin(ids), err) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
			_exit(1);
		return 0;
	}
	if (ids_map(ids, pid, err) == 0 && write_all(told, "", 1) == 0)
		return pid;
	close_at(&told);
	waitpid(pid, NULL, 0);
	return -1;
}

#include "plugins/guest/proctree.h"

#include <ctype.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>

#define ROUNDS_MAX 200
#define STOP_TIMEOUT_MS 100
#define STOP_POLL_US 200

bool
proctree_read(pid_t pid, struct proc *ret_proc)
{
	auto_free char *path = xformat("/proc/%d/stat", pid);
	auto_free char *line = read_file_at(AT_FDCWD, path, 4 * KIB, NULL);
	char *rest = line != NULL ? strrchr(line, ')') : NULL; /* the name before it may hold anything */

	if (rest == NULL || strlen(rest) < strlen(") S 1 1"))
		return false;
	ret_proc->pid = pid;
	ret_proc->state = rest[2];
	ret_proc->parent = (pid_t)strtol(rest + 3, &rest, 10);
	ret_proc->group = (pid_t)strtol(rest, NULL, 10);
	return true;
}

/* Fill procs with every process, and move root's descendants to the front.  Returns how many those are. */
static size_t
list_descendants(pid_t root, struct buf *procs)
{
	auto_dir DIR *dir = opendir("/proc");
	struct proc proc;

	for (struct dirent *entry; dir != NULL && (entry = readdir_real(dir)) != NULL;)
		if (isdigit((unsigned char)entry->d_name[0]) &&
		    proctree_read((pid_t)strtol(entry->d_name, NULL, 10), &proc))
			buf_add(procs, &proc, sizeof(proc));

	struct proc *all = (struct proc *)(void *)procs->data;
	size_t total = procs->len / sizeof(proc), found = 0, expanded = 0;
	for (pid_t parent = root;; parent = all[expanded++].pid) {
		for (size_t i = found; i < total; i++) {
			if (all[i].parent == parent) {
				proc = all[i];
				all[i] = all[found];
				all[found++] = proc;
			}
		}
		if (expanded == found)
			return found;
	}
}

static int
compare_pids(const void *a, const void *b)
{
	return *(const pid_t *)a != *(const pid_t *)b;
}

bool
proctree_visit(pid_t root, void (*visit)(const struct proc *proc, void *arg), void *arg)
{
	auto_buf struct buf seen = { 0 };

	buf_reserve(&seen, 0);
	for (int round = 0; round < ROUNDS_MAX; round++) {
		auto_buf struct buf procs = { 0 };
		size_t count = list_descendants(root, &procs), seen_before = seen.len / sizeof(pid_t);

		for (size_t i = 0; i < count; i++) {
			const struct proc *proc = (const struct proc *)(void *)procs.data + i;

			if (lfind(&proc->pid, seen.data, &seen_before, sizeof(pid_t), compare_pids) == NULL) {
				buf_add(&seen, &proc->pid, sizeof(pid_t));
				visit(proc, arg);
			}
		}
		if (seen.len / sizeof(pid_t) == seen_before)
			return true;
	}
	return false;
}

static bool
is_still(pid_t pid)
{
	struct proc proc;

	return !proctree_read(pid, &proc) || strchr("TtZX", proc.state) != NULL;
}

void
proctree_stop_one(pid_t pid, struct buf *stopped)
{
	if (kill(pid, SIGSTOP) < 0)
		return;
	buf_add(stopped, &pid, sizeof(pid));
	for (int64_t deadline = monotonic_ms() + STOP_TIMEOUT_MS; !is_still(pid) && monotonic_ms() < deadline;)
		usleep(STOP_POLL_US);
}

static void
stop_if_running(const struct proc *proc, void *stopped)
{
	if (proc->state != 'T')
		proctree_stop_one(proc->pid, stopped);
}

/* A parent has stopped before its children do, and goes on after them, so that no shell takes its job for suspended. */
bool
proctree_stop(pid_t root, struct buf *stopped)
{
	return proctree_visit(root, stop_if_running, stopped);
}

void
proctree_continue(struct buf *stopped)
{
	const pid_t *pids = (const pid_t *)(void *)stopped->data;

	for (size_t count = stopped->len / sizeof(*pids); count > 0; count--)
		kill(pids[count - 1], SIGCONT);
	buf_release(stopped);
}

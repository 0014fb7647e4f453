#include "cli/contract/task.h"

#include <poll.h>
#include <sys/eventfd.h>

static void
work_and_tell(void *arg)
{
	struct task *task = arg;

	task->work(task->arg);
	eventfd_write(task->done_fd, 1);
}

int
task_start(struct task *task, void (*work)(void *arg), void *arg, struct abx_error *err)
{
	*task = (struct task){ .work = work, .arg = arg, .done_fd = eventfd(0, EFD_CLOEXEC) };
	if (task->done_fd < 0)
		return error_errno(err, ABX_INTERNAL, "cannot start a thread");
	if (worker_start(&task->worker, work_and_tell, task, err) == 0)
		return 0;
	close_at(&task->done_fd);
	return -1;
}

bool
task_finish(struct task *task, int limit_ms)
{
	struct pollfd fds[] = { { .fd = task->done_fd, .events = POLLIN }, { .fd = interrupt_fd(), .events = POLLIN } };

	TEMP_FAILURE_RETRY(poll(fds, countof(fds), limit_ms));
	worker_stop(&task->worker);
	close_at(&task->done_fd);
	return fds[0].revents != 0;
}

#include "plugins/guest/job.h"

#include <poll.h>

void
job_run(struct job *job, job_fn *fn)
{
	struct abx_error err;
	int status = fn(job, &err);

	if (job->link.fd >= 0)
		link_send_answer(&job->link, job->result, status < 0 ? &err : NULL);
	js_release(&job->result);
}

int
job_fork(struct job *job, job_fn *fn, struct abx_error *err)
{
	pid_t pid = fork();

	if (pid < 0)
		return error_errno(err, ABX_EXECUTION, "the sandbox cannot start a process");
	if (pid == 0) {
		close_all_but(job->link.fd, job->kept_fd);
		job_run(job, fn);
		_exit(0);
	}
	close_at(&job->link.fd);
	return 0;
}

int
job_open(struct job *job, json_object *info, struct abx_error *err)
{
	int status = link_send_json(&job->link, LINK_OPENED, info, err);

	js_release(&info);
	return status;
}

int
job_write(const void *bytes, size_t len, void *job, struct abx_error *err)
{
	return link_send(&((struct job *)job)->link, LINK_OUT, bytes, len, err);
}

int
job_flush(struct job *job, struct buf *bytes, struct abx_error *err)
{
	size_t len = bytes->len;

	bytes->len = 0;
	return len > 0 ? job_write(bytes->data, len, job, err) : 0;
}

ssize_t
job_read(const void **ret_bytes, void *job, struct abx_error *err)
{
	struct link *link = &((struct job *)job)->link;
	int type = link_receive(link, err);

	if (type < 0 || type == LINK_IN_END)
		return type < 0 ? -1 : 0;
	if (type != LINK_IN || link->frame.len == 0)
		return error_set(err, ABX_PROTOCOL, "a frame of input was expected");
	*ret_bytes = link->frame.data;
	return (ssize_t)link->frame.len;
}

static int
write_while_wanted(struct job *job, int fd, const char *bytes, size_t len)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLOUT }, { .fd = job->link.fd, .events = POLLRDHUP } };

	for (size_t done = 0; done < len;) {
		ssize_t n = write(fd, bytes + done, len - done);

		if (n >= 0)
			done += n;
		else if (errno != EAGAIN || TEMP_FAILURE_RETRY(poll(fds, countof(fds), -1)) < 0 ||
		    fds[0].revents == POLLHUP || fds[1].revents != 0)
			return -1;
	}
	return 0;
}

int
job_read_into(struct job *job, int fd, const char *what, struct abx_error *err)
{
	const void *bytes = NULL;
	ssize_t len;

	while ((len = job_read(&bytes, job, err)) > 0)
		if (write_while_wanted(job, fd, bytes, len) < 0)
			return error_file(err, "cannot write %s", what);
	return (int)len;
}

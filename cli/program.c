#include "cli/program.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cli/interrupt.h"

#define OUT_MAX (16 * MIB)
#define COMPLAINT_MAX KIB
#define READ_SIZE (64 * KIB)

struct setup {
	const struct program *program;
	int stderr_fd;
};

void
program_release(struct program *program)
{
	buf_release(&program->out);
	buf_release(&program->complaint);
}

static void
set_up_child(void *arg)
{
	const struct setup *setup = arg;
	rlim_t file_limit = setup->program->file_limit;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	if (file_limit > 0)
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ file_limit, file_limit });
	dup2(setup->stderr_fd, STDERR_FILENO);
}

static int
collect(struct program *program, int fd, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + (int64_t)program->timeout_s * 1000;

	while (program->out.len <= OUT_MAX) {
		int left_ms = program->timeout_s > 0 ? (int)(deadline_ms - monotonic_ms()) : -1;

		if (program->timeout_s > 0 && left_ms <= 0)
			return error_set(err, ABX_EXECUTION, "it took more than %d s", program->timeout_s);
		if (interrupt_await(fd, POLLIN, left_ms) < 0)
			return error_set(err, ABX_INTERNAL, "interrupted");
		if (buf_read(&program->out, fd, READ_SIZE) == 0)
			return 0;
	}
	return error_set(err, ABX_TOO_LARGE, "it printed more than %zu MiB", OUT_MAX / MIB);
}

static void
read_complaint(struct buf *complaint, int fd)
{
	off_t end = lseek(fd, 0, SEEK_END);

	lseek(fd, end - (off_t)min_size(end, COMPLAINT_MAX), SEEK_SET);
	buf_read(complaint, fd, COMPLAINT_MAX);
	while (complaint->len > 0 && complaint->data[complaint->len - 1] == '\n')
		complaint->len--;
}

int
program_run(struct program *program, pipecmd *command, struct abx_error *err)
{
	/* Unlike a second pipe, this needs no reader while the program runs. */
	auto_fd int stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
	struct setup setup = { program, stderr_fd };
	pipeline *run = pipeline_new_commands(command, NULL);

	program_release(program);
	pipecmd_pre_exec(command, set_up_child, NULL, &setup);
	pipeline_want_infile(run, "/dev/null");
	pipeline_want_out(run, -1);
	pipeline_start(run);

	int out_fd = fileno(pipeline_get_outfile(run));
	fcntl(out_fd, F_SETFL, O_NONBLOCK);
	int collected = collect(program, out_fd, err);
	if (collected < 0)
		kill(pipeline_get_pid(run, 0), SIGKILL);

	int status = pipeline_wait(run);
	pipeline_free(run);
	read_complaint(&program->complaint, stderr_fd);
	return collected < 0 ? -1 : status;
}

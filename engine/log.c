#include "engine/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "epp/text.h"

#define LOG_MAX MIB

static int log_fd = -1;

void
log_open(void)
{
	auto_free char *path = home_path("engine.log");

	close_at(&log_fd);
	log_fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

static void
rotate(const struct stat *full)
{
	auto_free char *path = home_path("engine.log");
	auto_free char *previous = home_path("engine.log.1");
	struct stat st;

	rename(path, previous);
	log_open();
	/* A client that starts the engine gives it the log as stdout and stderr. */
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &st) == 0 && st.st_dev == full->st_dev && st.st_ino == full->st_ino)
			dup2(log_fd, fd);
}

void
log_line(const char *format, ...)
{
	char raw[2 * KIB];
	struct stat st;
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);

	auto_free char *text = text_printable(raw, strlen(raw));
	auto_free char *line = xformat("%s %s\n", iso_time_format(wall_ms()).text, text);
	if (fstat(log_fd, &st) == 0 && st.st_size + strlen(line) > LOG_MAX)
		rotate(&st);
	/* A log that cannot be written must not stop the engine. */
	write_all(log_fd, line, strlen(line));
	if (isatty(STDERR_FILENO))
		write_all(STDERR_FILENO, line, strlen(line));
}

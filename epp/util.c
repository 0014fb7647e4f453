#include "epp/util.h"

#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "epp/buf.h"

#define OPEN_FILES_WANTED 65536
#define YEAR_0_MS INT64_C(-62167219200000)
#define YEAR_10000_MS INT64_C(253402300800000)

void
free_at(void *slot)
{
	free(take((void **)slot));
}

void
close_at(int *slot)
{
	int saved = errno;

	if (*slot >= 0)
		close(take_fd(slot));
	errno = saved;
}

void
closedir_at(DIR **slot)
{
	int saved = errno;

	if (*slot != NULL)
		closedir(take(slot));
	errno = saved;
}

void
raise_open_files(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < OPEN_FILES_WANTED) {
		files.rlim_cur = min_size(files.rlim_max, OPEN_FILES_WANTED);
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

void
close_unlisted(const int *kept, size_t count)
{
	for (int first = STDERR_FILENO + 1, next; first < INT_MAX; first = next + (next < INT_MAX)) {
		next = INT_MAX;
		for (size_t i = 0; i < count; i++)
			if (kept[i] >= first && kept[i] < next)
				next = kept[i];
		if (next > first)
			close_range(first, next - 1, 0);
	}
}

int
take_fd(int *slot)
{
	int fd = *slot;

	*slot = -1;
	return fd;
}

void *
xcheck(void *allocated)
{
	if (allocated == NULL) {
		warnx("out of memory");
		abort();
	}
	return allocated;
}

void *
xalloc(size_t size)
{
	return xcheck(calloc(1, size > 0 ? size : 1));
}

char *
xstrdup(const char *text)
{
	return text == NULL ? NULL : xcheck(strdup(text));
}

char *
xvformat(const char *format, va_list args)
{
	char *text;

	return xcheck(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *
xformat(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = xvformat(format, args);
	va_end(args);
	return text;
}

int
list_index(const char *const *list, const char *text)
{
	for (int i = 0; list[i] != NULL; i++)
		if (streq(list[i], text))
			return i;
	return -1;
}

static int64_t
clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t
monotonic_us(void)
{
	return clock_us(CLOCK_MONOTONIC);
}

int64_t
monotonic_ms(void)
{
	return clock_us(CLOCK_MONOTONIC) / 1000;
}

int64_t
wall_ms(void)
{
	return clock_us(CLOCK_REALTIME) / 1000;
}

struct iso_time
iso_time_format(int64_t epoch_ms)
{
	struct iso_time out = { "0000-00-00T00:00:00.000Z" };
	int64_t ms = epoch_ms < YEAR_0_MS ? YEAR_0_MS : epoch_ms < YEAR_10000_MS ? epoch_ms : YEAR_10000_MS - 1;
	int millis = (int)((ms % 1000 + 1000) % 1000);
	struct tm tm = { 0 };

	gmtime_r(&(time_t){ (ms - millis) / 1000 }, &tm);

	/* Not strftime, which would be a twentieth of the engine's work. */
	int fields[] = { tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec, millis };
	char *end = out.text;
	for (size_t i = 0; i < countof(fields); i++, end++) {
		while (*end == '0')
			end++;
		for (char *digit = end; fields[i] > 0; fields[i] /= 10)
			*--digit = (char)('0' + fields[i] % 10);
	}
	return out;
}

bool
iso_time_parse(const char *text, int64_t *ret_epoch_ms)
{
	struct tm tm = { 0 };
	int millis = 0;
	const char *rest = strptime(text, "%Y-%m-%d", &tm);

	if (rest != NULL && (*rest == 'T' || *rest == ' '))
		rest = strptime(rest + 1, "%H:%M:%S", &tm);
	if (rest != NULL && *rest == '.')
		for (int scale = 100; isdigit((unsigned char)*++rest); scale /= 10)
			millis += (*rest - '0') * scale;
	if (is_set(rest))
		rest = strptime(rest, "%z", &tm);
	if (rest == NULL || *rest != '\0')
		return false;

	long offset = tm.tm_gmtoff; /* timegm clears it */
	*ret_epoch_ms = ((int64_t)timegm(&tm) - offset) * 1000 + millis;
	return true;
}

void
random_name(char *text, size_t size)
{
	if (getentropy(text, size - 1) < 0)
		err(1, "getentropy");
	for (size_t i = 0; i < size - 1; i++)
		text[i] = "abcdefghijkmnpqrstuvwxyz23456789"[text[i] & 31];
	text[size - 1] = '\0';
}

int
connect_datagrams(const char *address)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || !is_set(address) || strlen(address) >= sizeof(name.sun_path))
		return -1;
	memcpy(name.sun_path, address, strlen(address));
	if (address[0] == '@')
		name.sun_path[0] = '\0';
	return connect(fd, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + strlen(address)) < 0
	    ? -1
	    : take_fd(&fd);
}

int
await_fd(int fd, short events, int cancel_fd)
{
	struct pollfd fds[] = { { .fd = fd, .events = events }, { .fd = cancel_fd, .events = POLLIN } };

	if (TEMP_FAILURE_RETRY(poll(fds, countof(fds), -1)) < 0)
		return -1;
	if (fds[1].revents == 0)
		return 0;
	errno = ECANCELED;
	return -1;
}

ssize_t
read_unless(int fd, void *bytes, size_t capacity, int cancel_fd)
{
	ssize_t n;

	while ((n = TEMP_FAILURE_RETRY(read(fd, bytes, capacity))) < 0)
		if (errno != EAGAIN || await_fd(fd, POLLIN, cancel_fd) < 0)
			return -1;
	return n;
}

int
write_all_unless(int fd, const void *bytes, size_t len, int cancel_fd)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, len - done));

		if (n >= 0)
			done += n;
		else if (errno != EAGAIN || await_fd(fd, POLLOUT, cancel_fd) < 0)
			return -1;
	}
	return 0;
}

int
write_all(int fd, const void *bytes, size_t len)
{
	return write_all_unless(fd, bytes, len, -1);
}

int
pipe_to_child(int *ours, int *theirs, bool we_write)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*ours = ends[we_write];
	*theirs = ends[!we_write];
	return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

int
write_file_at(int dir, const char *path, int flags, mode_t mode, const char *text)
{
	auto_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | flags, mode);

	return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

char *
read_file_at(int dir, const char *path, size_t limit, size_t *ret_len)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	auto_buf struct buf content = { 0 };
	ssize_t n;

	if (fd < 0)
		return NULL;
	while ((n = buf_read(&content, fd, 4 * KIB)) > 0) {
		if (content.len > limit) {
			errno = EFBIG;
			return NULL;
		}
	}
	if (n < 0)
		return NULL;
	if (ret_len != NULL)
		*ret_len = content.len;
	return buf_take(&content);
}

DIR *
opendir_at(int dir, const char *path)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? NULL : xcheck(fdopendir(fd));
}

struct dirent *
readdir_real(DIR *dir)
{
	struct dirent *entry;

	do
		entry = readdir(dir);
	while (entry != NULL && (streq(entry->d_name, ".") || streq(entry->d_name, "..")));
	return entry;
}

char *
program_folder(void)
{
	char path[PATH_MAX] = "";

	/* Not realpath: an upgrade may have replaced the file. */
	if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0)
		err(1, "cannot find this program through /proc/self/exe");
	*strrchr(path, '/') = '\0';
	return xstrdup(path);
}

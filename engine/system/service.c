#include "engine/system/service.h"

#include <sys/stat.h>

#include "engine/server/loop.h"
#include "epp/text.h"

#define FIRST_PASSED_FD 3
#define JOURNAL_SOCKET "/run/systemd/journal/socket"

static int manager = -1;
static struct watch watchdog;

static int64_t
number_in(const char *variable)
{
	int64_t value = 0;

	return getenv(variable) != NULL && text_to_int(getenv(variable), &value) ? value : 0;
}

bool
service_is_managed(void)
{
	return number_in("SYSTEMD_EXEC_PID") == getpid();
}

int
service_listener(void)
{
	return number_in("LISTEN_PID") == getpid() && number_in("LISTEN_FDS") > 0 ? FIRST_PASSED_FD : -1;
}

char *
service_token_file(void)
{
	const char *folder = service_is_managed() ? getenv("CREDENTIALS_DIRECTORY") : NULL;
	auto_free char *path = folder != NULL ? xformat("%s/token", folder) : NULL;

	return path != NULL && access(path, F_OK) == 0 ? take(&path) : NULL;
}

int
service_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat st;

	if (stream == NULL || fstat(STDERR_FILENO, &st) < 0)
		return -1;

	auto_free char *own = xformat("%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return streq(stream, own) ? connect_datagrams(JOURNAL_SOCKET) : -1;
}

static void
notify(const char *state)
{
	if (manager >= 0)
		write_all(manager, state, strlen(state));
}

static void
feed_watchdog(void *)
{
	notify("WATCHDOG=1");
	timer_start(&watchdog, number_in("WATCHDOG_USEC") / 1000 / 4);
}

void
service_ready(void)
{
	if (!service_is_managed())
		return;
	manager = connect_datagrams(getenv("NOTIFY_SOCKET"));
	notify("READY=1");
	timer_init(&watchdog, feed_watchdog, NULL);
	if (number_in("WATCHDOG_USEC") > 0)
		feed_watchdog(NULL);
}

void
service_stopping(void)
{
	notify("STOPPING=1");
}

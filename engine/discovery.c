#include "engine/discovery.h"

#include <arpa/inet.h>
#include <bsd/libutil.h>
#include <bsd/string.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "engine/home.h"
#include "epp/tree.h"

#define RECORD_MAX (64 * KIB)
#define HEALTH_TIMEOUT_S 3
#define CLAIM_TIMEOUT_MS 8000 /* longer than an engine drains by default */
#define CLAIM_POLL_US 5000

static int lock_fd = -1;

static bool
read_record(struct engine_record *record)
{
	auto_free char *path = home_path("engine.json");
	struct abx_error ignored;
	const char *protocol, *token;
	int64_t pid, port;
	auto_json json_object *json = js_load(AT_FDCWD, path, RECORD_MAX, &ignored);

	if (js_read(json, &ignored,
		JS_FIELD("protocol", &protocol, .required = true, .choices = JS_CHOICES(ENGINE_PROTOCOL)),
		JS_FIELD("pid", &pid, .required = true, .min = 1, .max = INT32_MAX),
		JS_FIELD("port", &port, .required = true, .min = 1, .max = UINT16_MAX),
		JS_FIELD("token", &token, .required = true)) < 0)
		return false;
	record->pid = (pid_t)pid;
	record->port = (int)port;
	return strlcpy(record->token, token, sizeof(record->token)) < sizeof(record->token);
}

int
discovery_connect(const struct engine_record *record, int timeout_s)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET, .sin_port = htons(record->port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)
	};
	struct timeval patience = { .tv_sec = timeout_s };
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -1 : take_fd(&fd);
}

/* The engine has no HTTP client, and this one request does not earn it one. */
static json_object *
ask_health(const struct engine_record *record)
{
	auto_fd int fd = discovery_connect(record, HEALTH_TIMEOUT_S);
	auto_free char *request = xformat(
	    "GET /v1/health HTTP/1.0\r\nHost: " ENGINE_HOST "\r\nAuthorization: Bearer %s\r\n\r\n", record->token);
	auto_buf struct buf reply = { 0 };
	struct abx_error ignored;

	if (fd < 0 || send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
		return NULL;
	while (reply.len < RECORD_MAX && buf_read(&reply, fd, 4 * KIB) > 0)
		continue;

	const char *body = strstr(buf_text(&reply), "\r\n\r\n");
	return body == NULL ? NULL : js_parse(body, strlen(body), &ignored);
}

json_object *
discovery_find(struct engine_record *ret_record)
{
	struct abx_error ignored;
	const char *protocol;

	if (!read_record(ret_record) || kill(ret_record->pid, 0) < 0)
		return NULL;

	auto_json json_object *health = ask_health(ret_record);
	if (js_read(health, &ignored,
		JS_FIELD("protocol", &protocol, .required = true, .choices = JS_CHOICES(ENGINE_PROTOCOL))) < 0)
		return NULL;
	return take(&health);
}

int
discovery_claim(bool evict, struct engine_record *ret_other, struct abx_error *err)
{
	auto_free char *path = home_path("engine.lock");
	auto_free char *pid = xformat("%d", getpid());
	pid_t evicted = 0;

	/* Whoever holds the lock may be starting or exiting, so wait until it answers or lets go. */
	for (int64_t deadline = monotonic_ms() + CLAIM_TIMEOUT_MS; monotonic_ms() < deadline; usleep(CLAIM_POLL_US)) {
		auto_fd int fd = flopen(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);

		if (fd < 0 && errno != EWOULDBLOCK)
			return error_errno(err, ABX_INTERNAL, "cannot lock %s", path);

		/* Ask even with the lock in hand: the Node.js engine takes none. */
		auto_json json_object *health = discovery_find(ret_other);
		if (health != NULL && !evict)
			return 0;
		if (health != NULL && ret_other->pid != evicted)
			kill(evicted = ret_other->pid, SIGTERM);
		if (health != NULL || fd < 0)
			continue;
		if (write_all(fd, pid, strlen(pid)) < 0 || ftruncate(fd, (off_t)strlen(pid)) < 0)
			return error_errno(err, ABX_INTERNAL, "cannot write %s", path);
		lock_fd = take_fd(&fd);
		return 1;
	}
	error_set(err, ABX_INTERNAL, "an engine holds %s but does not answer", path);
	return error_suggest(err, "That file holds its pid: continue that process if it is stopped, or kill it.");
}

int
discovery_publish(const struct engine_record *record, struct abx_error *err)
{
	auto_free char *path = home_path(".");
	auto_fd int dir = open(path, O_PATH | O_CLOEXEC);
	auto_json json_object *json = js_object(JS_STR("protocol", ENGINE_PROTOCOL), JS_INT("pid", record->pid),
	    JS_STR("host", ENGINE_HOST), JS_INT("port", record->port), JS_STR("token", record->token),
	    JS_STR("version", PACKAGE_VERSION), JS_STR("started_at", iso_time_format(wall_ms()).text));
	auto_free char *text = xformat("%s\n", js_print_pretty(json));

	if (dir < 0 || draft_write(dir, "engine.json", 0600, text) < 0)
		return error_errno(err, ABX_INTERNAL, "cannot write engine.json in the abx home");
	return 0;
}

void
discovery_withdraw(void)
{
	auto_free char *record_path = home_path("engine.json");
	auto_free char *lock_path = home_path("engine.lock");
	auto_free char *holder = read_file_at(AT_FDCWD, lock_path, RECORD_MAX, NULL);
	struct engine_record record;

	/* Either file may be another engine's by now, if someone deleted ours. */
	if (read_record(&record) && record.pid == getpid())
		unlink(record_path);
	if (holder != NULL && strtol(holder, NULL, 10) == getpid())
		unlink(lock_path);
	close_at(&lock_fd);
}

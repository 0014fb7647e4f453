#include "tests/bench/client.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "engine/discovery.h"

/* What cat moves at a time. */
#define BLOCK (128 * KIB)

static struct engine_record engine;
static FILE *incoming;
static char block[BLOCK];

void
client_connect(void)
{
	static char buffer[BLOCK];
	auto_json json_object *health = discovery_find(&engine);

	if (health == NULL)
		errx(1, "no engine runs");

	struct sockaddr_in address = {
		.sin_family = AF_INET, .sin_port = htons(engine.port), .sin_addr = { htonl(INADDR_LOOPBACK) }
	};
	struct timeval patience = { .tv_sec = 60 };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "connect to the engine");
	incoming = xcheck(fdopen(fd, "r"));
	setvbuf(incoming, buffer, _IOFBF, sizeof(buffer));
}

static void
send_bytes(const char *bytes, size_t len)
{
	if (write_all(fileno(incoming), bytes, len) < 0)
		err(1, "send");
}

static void
send_request(const char *method, const char *path, size_t body_len, const char *body_start)
{
	auto_free char *text = xformat("%s /v1%s HTTP/1.1\r\nHost: " ENGINE_HOST "\r\nAuthorization: Bearer %s\r\n"
				       "X-Abx-Connection: %s\r\nContent-Length: %zu\r\n\r\n%s",
	    method, path, engine.token, getenv("BENCH_CONNECTION") ?: "", body_len, body_start);

	send_bytes(text, strlen(text));
}

static const char *
read_line(void)
{
	static char line[1024];

	if (fgets(line, sizeof(line), incoming) == NULL)
		errx(1, "the reply broke off");
	return line;
}

static void
read_body(struct reply *reply, size_t len)
{
	const size_t room = sizeof(reply->tail) - 1;

	while (len > 0) {
		size_t got = fread(block, 1, min_size(len, BLOCK), incoming);
		size_t held = min_size(reply->len, room), added = min_size(got, room),
		       kept = min_size(held, room - added);

		if (got == 0)
			errx(1, "the reply broke off");
		memmove(reply->tail, reply->tail + held - kept, kept);
		memcpy(reply->tail + kept, block + got - added, added);
		reply->tail[kept + added] = '\0';
		reply->len += got;
		len -= got;
	}
}

static void
read_chunks(struct reply *reply)
{
	size_t len;

	do {
		len = strtoul(read_line(), NULL, 16);
		read_body(reply, len);
		read_line();
	} while (len > 0);
}

static const struct reply *
read_reply(const char *path)
{
	static const char length_header[] = "Content-Length:";
	static struct reply reply;
	bool succeeded = has_prefix(read_line(), "HTTP/1.1 2"), chunked = true;
	size_t len = 0;

	for (const char *line; !streq(line = read_line(), "\r\n");) {
		if (strncasecmp(line, length_header, strlen(length_header)) == 0) {
			len = strtoul(line + strlen(length_header), NULL, 10);
			chunked = false;
		}
	}
	reply.len = 0;
	reply.tail[0] = '\0';
	if (chunked)
		read_chunks(&reply);
	else
		read_body(&reply, len);
	if (!succeeded)
		errx(1, "%s: %s", path, reply.tail);
	return &reply;
}

const struct reply *
client_request(const char *method, const char *path, const char *body)
{
	send_request(method, path, body != NULL ? strlen(body) : 0, body != NULL ? body : "");
	return read_reply(path);
}

/* With read and write, not sendfile, to do the work of the first cat in "cat FILE | cat". */
void
client_upload(const char *path, const char *file)
{
	auto_fd int fd = open(file, O_RDONLY | O_CLOEXEC);
	struct stat st;
	ssize_t got;

	if (fd < 0 || fstat(fd, &st) < 0)
		err(1, "%s", file);
	send_request("PUT", path, st.st_size, "");
	while ((got = read(fd, block, BLOCK)) > 0)
		send_bytes(block, got);
	if (got < 0)
		err(1, "%s", file);
	read_reply(path);
}

void
client_open_terminal(const char *path)
{
	auto_free char *text = xformat("GET /v1%s HTTP/1.1\r\nHost: " ENGINE_HOST "\r\nAuthorization: Bearer %s\r\n"
				       "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
				       "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
	    path, engine.token);

	send_bytes(text, strlen(text));
	if (!has_prefix(read_line(), "HTTP/1.1 101"))
		errx(1, "%s: the engine opened no terminal", path);
	while (!streq(read_line(), "\r\n"))
		continue;
}

/* Each way it is one binary frame of one byte; a mask of zeroes leaves the key as it is. */
char
client_type(char key)
{
	const char sent[] = { '\x82', '\x81', 0, 0, 0, 0, key };
	char got[3];

	send_bytes(sent, sizeof(sent));
	if (fread(got, 1, sizeof(got), incoming) != sizeof(got) || memcmp(got, "\x82\x01", 2) != 0)
		errx(1, "the terminal did not answer with one byte");
	return got[2];
}

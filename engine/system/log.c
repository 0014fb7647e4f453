#include "engine/system/log.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "engine/server/loop.h"
#include "engine/system/service.h"
#include "epp/text.h"

#define LOG_MAX MIB
#define VALUE_MAX KIB
#define UNWRITTEN_MAX (32 * KIB)
#define FLUSH_MS 100

static int log_fd = -1, journal = -1;
static struct buf unwritten;
static struct watch flush_timer;

static void
open_file(void)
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
	open_file();
	/* A client that starts the engine gives it the log as stdout and stderr. */
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &st) == 0 && st.st_dev == full->st_dev && st.st_ino == full->st_ino)
			dup2(log_fd, fd);
}

static void
flush(void *)
{
	struct stat st;

	watch_stop(&flush_timer);
	if (fstat(log_fd, &st) == 0 && st.st_size + unwritten.len > LOG_MAX)
		rotate(&st);
	/* A log that cannot be written must not stop the engine. */
	write_all(log_fd, unwritten.data, unwritten.len);
	if (isatty(STDERR_FILENO))
		write_all(STDERR_FILENO, unwritten.data, unwritten.len);
	unwritten.len = 0;
}

void
log_open(void)
{
	timer_init(&flush_timer, flush, NULL);
	open_file();
	journal = service_journal();
}

static bool
is_word(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (text[i] <= ' ' || text[i] > '~' || text[i] == '"' || text[i] == '=' || text[i] == '\\')
			return false;
	return len > 0;
}

static void
add_value(struct buf *out, const struct log_field *field, bool quotes)
{
	size_t len = field->is_number ? 0 : strnlen(field->text, VALUE_MAX);

	if (field->is_number) {
		buf_add_int(out, field->number);
	} else if (is_word(field->text, len)) {
		buf_add(out, field->text, len);
	} else {
		auto_free char *printable = text_printable(field->text, len);
		auto_json json_object *string = js_string(printable);

		buf_add_text(out, quotes ? js_print(string, NULL) : printable);
	}
}

#define foreach_field(field, fields) \
	for (const struct log_field *(field) = (fields); (field)->key != NULL; (field)++) \
		if ((field)->is_number || (field)->text != NULL)

/* The socket does not block: a journal that falls behind loses lines, and the engine no time. */
static void
send_to_journal(int priority, const char *message, const struct log_field *fields)
{
	auto_buf struct buf entry = { 0 };

	buf_printf(&entry, "PRIORITY=%d\nSYSLOG_IDENTIFIER=abx\nMESSAGE=%s", priority, message);
	foreach_field(field, fields)
	{
		buf_add_text(&entry, "ABX_");
		for (const char *c = field->key; *c != '\0'; c++)
			buf_add(&entry, &(char){ (char)toupper(*c) }, 1);
		buf_add_text(&entry, "=");
		add_value(&entry, field, false);
		buf_add_text(&entry, "\n");
	}
	write_all(journal, entry.data, entry.len);
}

void
log_fields(int priority, const struct log_field *fields)
{
	bool is_first = unwritten.len == 0;

	buf_add_text(&unwritten, "time=");
	buf_add_text(&unwritten, iso_time_format(wall_ms()).text);

	size_t message_at = unwritten.len + 1;
	foreach_field(field, fields)
	{
		buf_add_text(&unwritten, " ");
		buf_add_text(&unwritten, field->key);
		buf_add_text(&unwritten, "=");
		add_value(&unwritten, field, true);
	}
	buf_add_text(&unwritten, "\n");
	if (journal >= 0)
		send_to_journal(priority, buf_text(&unwritten) + message_at, fields);
	if (priority <= LOG_NOTICE || unwritten.len > UNWRITTEN_MAX)
		flush(NULL);
	else if (is_first)
		timer_start(&flush_timer, FLUSH_MS);
}

void
log_line(const char *format, ...)
{
	char message[VALUE_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	log_event(LOG_WARNING, "warning", LOG_TEXT("message", message));
}

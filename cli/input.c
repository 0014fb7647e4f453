#include "cli/input.h"

#include <fcntl.h>

#include "cli/interrupt.h"
#include "epp/text.h"

int
input_open(const char *path)
{
	return streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
}

char *
input_text(const char *path, size_t limit, enum abx_code code, struct abx_error *err)
{
	const char *name = streq(path, "-") ? "stdin" : path;
	auto_fd int fd = input_open(path);
	auto_buf struct buf text = { 0 };
	ssize_t len = -1;

	while (fd >= 0 && text.len <= limit && (len = interruptible_append(fd, &text)) > 0)
		continue;
	if (len < 0)
		error_file(err, "cannot read %s", name);
	else if (len > 0)
		error_set(err, code, "%s is over the limit of %zu %s", name, limit / (limit < MIB ? KIB : MIB),
		    limit < MIB ? "KiB" : "MiB");
	else if (strlen(buf_text(&text)) < text.len)
		error_set(err, code, "%s is not UTF-8 text: it has NUL bytes, as UTF-16 does", name);
	else if (!utf8_valid(text.data, text.len))
		error_set(err, code, "%s is not UTF-8 text", name);
	else
		return text_as_saved(buf_take(&text));
	return NULL;
}

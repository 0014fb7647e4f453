#include "plugins/guest/backlog.h"

#define FIRST_ALLOCATION KIB

int64_t
backlog_start(const struct backlog *backlog)
{
	return backlog->end > (int64_t)BACKLOG_SIZE ? backlog->end - (int64_t)BACKLOG_SIZE : 0;
}

/* Where the next bytes go, and how many fit there.  Until the ring has its full size it has not wrapped. */
static size_t
make_room(struct backlog *backlog, char **ret_place)
{
	size_t at = backlog->end % BACKLOG_SIZE;

	if (at == backlog->allocated) {
		backlog->allocated = at == 0 ? FIRST_ALLOCATION : min_size(4 * at, BACKLOG_SIZE);
		backlog->ring = xcheck(realloc(backlog->ring, backlog->allocated));
	}
	*ret_place = backlog->ring + at;
	return backlog->allocated - at;
}

ssize_t
backlog_read(struct backlog *backlog, int fd, size_t len)
{
	char *place;
	size_t room = make_room(backlog, &place);
	ssize_t n = read(fd, place, min_size(len, room));

	if (n > 0)
		backlog->end += n;
	return n;
}

void
backlog_add(struct backlog *backlog, const char *text)
{
	for (char *place; *text != '\0'; backlog->end++) {
		make_room(backlog, &place);
		*place = *text++;
	}
}

size_t
backlog_peek(const struct backlog *backlog, int64_t offset, const char **ret_bytes)
{
	size_t at = offset % BACKLOG_SIZE;

	*ret_bytes = backlog->ring + at;
	return min_size(backlog->end - offset, BACKLOG_SIZE - at);
}

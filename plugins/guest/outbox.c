#include "plugins/guest/outbox.h"

#include <sys/socket.h>

int
outbox_flush(struct outbox *outbox, int fd)
{
	struct buf *bytes = &outbox->bytes;

	if (bytes->len == 0)
		return 0;

	ssize_t len = send(fd, bytes->data + outbox->sent, bytes->len - outbox->sent, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (len < 0 && errno == EAGAIN)
		return 0;
	if (len < 0)
		shutdown(fd, SHUT_WR);
	if (len < 0 || (outbox->sent += len) == bytes->len) {
		buf_release(bytes);
		*outbox = (struct outbox){ 0 };
	}
	return len < 0 ? -1 : 0;
}

#include "plugins/local/nursery.h"

#include <fcntl.h>

#include "plugins/local/sibling.h"

int
nursery_order(const char *data_dir)
{
	auto_fd int dir = open(data_dir, O_PATH | O_CLOEXEC);
	int link = link_connect(dir, NURSERY_SOCKET);

	return link >= 0 || (errno != ENOENT && errno != ECONNREFUSED) ? link : sibling_start(SIBLING_KEEPER);
}

/* Named pipes in a private folder, on tmpfs where there is one. */
#pragma once

#include "epp/error.h"

struct fifo {
	int fd; /* both ends, non-blocking; -1 when closed */
	char *path;
};

int fifo_make(struct fifo *fifo, struct abx_error *err);
void fifo_close(struct fifo *fifo);

/* Making and removing pipes is a tenth of a short command, so keep this one, which is empty and nobody else has open.
 */
void fifo_recycle(struct fifo *fifo);

/* Remove the folder, or the one that a killed engine left.  The caller holds the engine's lock. */
void fifo_remove_folder(void);

#include "plugins/local/spares.h"

#include <pthread.h>
#include <stdatomic.h>

#include "plugins/local/sibling.h"
#include "plugins/local/store.h"

#define SPARES_MAX 4
#define FIRST_COMMAND_MS 10
#define BURST_MS 25

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t count;
static struct {
	char *layer_id;
	int fd;
} spares[SPARES_MAX]; /* oldest first */

static size_t
find(const char *layer_id)
{
	size_t i = 0;

	while (i < count && !streq(spares[i].layer_id, layer_id))
		i++;
	return i;
}

static int
take_at(size_t index)
{
	int fd = spares[index].fd;

	free(spares[index].layer_id);
	memmove(&spares[index], &spares[index + 1], (--count - index) * sizeof(spares[0]));
	return fd;
}

int
spares_take(const char *layer_id)
{
	pthread_mutex_lock(&lock);
	size_t index = find(layer_id);
	int fd = index < count ? take_at(index) : -1;
	pthread_mutex_unlock(&lock);
	return fd;
}

/* Building would slow the new sandbox's first command down, which matters more unless creates come thick and fast. */
static void
yield_to_first_command(void)
{
	static _Atomic int64_t last_create_ms;
	int64_t now_ms = monotonic_ms();

	if (now_ms - atomic_exchange(&last_create_ms, now_ms) > BURST_MS)
		usleep(FIRST_COMMAND_MS * 1000);
}

void
spares_refill(const char *layer_id, int (*order)(json_object *origin, struct abx_error *err), json_object *origin)
{
	struct abx_error next_create_will_tell;

	yield_to_first_command();
	pthread_mutex_lock(&lock);
	int fd = find(layer_id) == count ? order(origin, &next_create_will_tell) : -1;
	if (fd >= 0) {
		if (count == SPARES_MAX)
			close(take_at(0));
		spares[count].layer_id = xstrdup(layer_id);
		spares[count++].fd = fd;
	}
	pthread_mutex_unlock(&lock);
}

void
spares_drop_unnamed(const char *data_dir)
{
	struct link dropped[SPARES_MAX];
	size_t dropped_count = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = count; i > 0; i--)
		if (is_set(spares[i - 1].layer_id) && !store_is_named(data_dir, spares[i - 1].layer_id))
			dropped[dropped_count++] = (struct link){ .fd = take_at(i - 1), .cancel_fd = -1 };
	pthread_mutex_unlock(&lock);
	while (dropped_count > 0)
		sibling_finish(&dropped[--dropped_count]);
}

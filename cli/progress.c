#include "cli/progress.h"

#include <bsd/libutil.h>
#include <stdio.h>

#include "cli/output.h"
#include "epp/text.h"

#define PROGRESS_INTERVAL_MS 200
#define ERASE_LINE "\r\033[K"

void
progress_add(struct progress *progress, size_t bytes)
{
	int64_t now = monotonic_ms();
	bool first = progress->next_ms == 0;
	char size[8];

	progress->bytes += (int64_t)bytes;
	if (now < progress->next_ms)
		return;
	progress->next_ms = now + PROGRESS_INTERVAL_MS;
	if (first || output.quiet || !isatty(STDERR_FILENO))
		return;

	auto_free char *name = text_printable(progress->name, strlen(progress->name));
	humanize_number(size, sizeof(size), progress->bytes, "B", HN_AUTOSCALE, HN_DECIMAL);
	fprintf(stderr, ERASE_LINE "%s %.50s: %s", progress->verb, name, size);
	progress->shown = true;
}

void
progress_clear(struct progress *progress)
{
	if (progress->shown)
		fputs(ERASE_LINE, stderr);
	progress->shown = false;
}

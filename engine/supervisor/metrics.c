#include "engine/supervisor/metrics.h"

#include <fcntl.h>
#include <inttypes.h>

#include "engine/server/http.h"
#include "engine/supervisor/process.h"
#include "engine/supervisor/session.h"

static const int64_t bucket_limits_us[] = { 1000, 5000, 25000, 100000, 500000, 2500000, 10000000, 60000000 };

struct request_series {
	SLIST_ENTRY(request_series) entry;
	const char *method, *route;
	int status;
	int64_t count;
};

struct provider_series {
	SLIST_ENTRY(provider_series) entry;
	char *id;
	int64_t counts[PROVIDER_FAILED + 1];
};

static SLIST_HEAD(, request_series) requests;
static SLIST_HEAD(, provider_series) providers;
static struct {
	int64_t buckets[countof(bucket_limits_us)], count, sum_us;
} durations;

void
metrics_count_request(const char *method, const char *route, int status, int64_t duration_us)
{
	struct request_series *series;

	SLIST_FOREACH(series, &requests, entry)
	if (series->route == route && series->method == method && series->status == status)
		break;
	if (series == NULL) {
		series = xalloc(sizeof(*series));
		*series = (struct request_series){ .method = method, .route = route, .status = status };
		SLIST_INSERT_HEAD(&requests, series, entry);
	}
	series->count++;
	for (size_t i = 0; i < countof(bucket_limits_us); i++)
		durations.buckets[i] += duration_us <= bucket_limits_us[i];
	durations.count++;
	durations.sum_us += duration_us;
}

void
metrics_count_provider(const char *id, enum provider_event event)
{
	struct provider_series *series;

	SLIST_FOREACH(series, &providers, entry)
	if (streq(series->id, id))
		break;
	if (series == NULL) {
		series = xalloc(sizeof(*series));
		series->id = xstrdup(id);
		SLIST_INSERT_HEAD(&providers, series, entry);
	}
	series->counts[event]++;
}

static void
declare(struct buf *out, const char *name, const char *type, const char *help)
{
	buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void
print_gauge(struct buf *out, const char *name, const char *help, size_t value)
{
	declare(out, name, "gauge", help);
	buf_printf(out, "%s %zu\n", name, value);
}

static void
print_requests(struct buf *out)
{
	const char *total = "abx_requests_total", *duration = "abx_request_duration_seconds";
	const struct request_series *series;

	declare(out, total, "counter", "Requests that have ended.");
	SLIST_FOREACH(series, &requests, entry)
	buf_printf(out, "%s{method=\"%s\",route=\"%s\",status=\"%d\"} %" PRId64 "\n", total,
	    series->route != NULL ? series->method : "", series->route != NULL ? series->route : "", series->status,
	    series->count);
	declare(out, duration, "histogram", "From a request's headers to the end of its answer.");
	for (size_t i = 0; i < countof(bucket_limits_us); i++)
		buf_printf(out, "%s_bucket{le=\"%g\"} %" PRId64 "\n", duration, (double)bucket_limits_us[i] / 1e6,
		    durations.buckets[i]);
	buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRId64 "\n", duration, durations.count);
	buf_printf(out, "%s_sum %.6f\n", duration, (double)durations.sum_us / 1e6);
	buf_printf(out, "%s_count %" PRId64 "\n", duration, durations.count);
}

static void
print_providers(struct buf *out, enum provider_event event, const char *name, const char *help)
{
	const struct provider_series *series;

	declare(out, name, "counter", help);
	SLIST_FOREACH(series, &providers, entry)
	buf_printf(out, "%s{provider=\"%s\"} %" PRId64 "\n", name, series->id, series->counts[event]);
}

void
metrics_print(struct buf *out)
{
	auto_strv struct strv descriptors = { 0 };

	strv_list_folder(&descriptors, AT_FDCWD, "/proc/self/fd");
	print_requests(out);
	print_providers(out, PROVIDER_STARTED, "abx_provider_starts_total", "Provider processes started.");
	print_providers(out, PROVIDER_FAILED, "abx_provider_failures_total", "Those that died or had to be killed.");
	print_gauge(out, "abx_requests_open", "Requests under way, streams included.", http_exchanges());
	print_gauge(out, "abx_sessions", "Open sessions.", session_count());
	print_gauge(out, "abx_provider_processes", "Provider processes that run.", child_count());
	print_gauge(out, "process_resident_memory_bytes", "The engine's own memory.", process_memory(getpid()));
	print_gauge(out, "process_open_fds", "The engine's open descriptors.", descriptors.count);
}

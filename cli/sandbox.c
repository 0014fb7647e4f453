#include "cli/sandbox.h"

#include "cli/http.h"
#include "cli/install/package.h"
#include "cli/output.h"

#define RENEWALS_PER_LEASE 3
#define RENEW_RETRY_MS 1000

int
sandbox_create(struct connection *connection, const struct invocation *inv, const char *template, int64_t lifetime_s,
    json_object **ret_record, struct abx_error *err)
{
	static const struct {
		const char *flag, *member;
	} passed[] = {
		{ "checkpoint", "checkpoint" },
		{ "env", "envs" },
		{ "metadata", "metadata" },
		{ "cpu", "cpu" },
		{ "memory", "memory" },
		{ "disk", "disk" },
		{ "gpu", "gpu" },
		{ "request-timeout", "request_timeout" },
	};
	auto_json json_object *body = js_object(JS_OPTIONAL(JS_STR("template", template)),
	    JS_OPTIONAL(JS_OWN("timeout", lifetime_s > 0 ? js_int(lifetime_s) : NULL)));

	for (size_t i = 0; i < countof(passed); i++)
		js_set(body, JS_OPTIONAL(JS_REF(passed[i].member, flag_value(inv, passed[i].flag))));
	return sandbox_create_as(connection, body, ret_record, err);
}

int
sandbox_create_as(struct connection *connection, json_object *body, json_object **ret_record, struct abx_error *err)
{
	auto_json json_object *record = NULL;
	const char *id;

	if (package_before_create(connection, err) < 0)
		return -1;

	/* If an interrupt outlasts the grace, this hangs up, and the engine deletes the sandbox. */
	int status =
	    http_call(connection, &record, err, "POST", "/sandboxes", .body = body, .grace_ms = GRACE_START_MS);
	package_after_create(connection, status == 0);
	if (status < 0 || js_read(record, err, JS_FIELD("sandbox_id", &id, .required = true)) < 0)
		return -1;
	connection_select(connection, id);
	if (ret_record != NULL)
		*ret_record = take(&record);
	return 0;
}

void
sandbox_discard(const struct connection *connection)
{
	struct abx_error err;

	if (http_clean_up(connection, "", &err) < 0)
		output_notice(
		    "%s could not be deleted, and lives until its timeout: %s", connection->reference, err.msg);
}

int
sandbox_kill(const struct connection *connection, struct abx_error *err)
{
	bool is_unknown = http_call(connection, NULL, err, "GET", "") < 0 && err->code == ABX_NO_SANDBOX;

	return http_call(connection, NULL, err, "DELETE", "") < 0 ? -1 : !is_unknown;
}

int
sandbox_renew(const struct connection *connection, int64_t lifetime_s, int grace_ms, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_INT("timeout", lifetime_s));

	return http_call(connection, NULL, err, "POST", "/timeout", .body = body, .grace_ms = grace_ms);
}

static void
renew_lease(void *arg)
{
	const struct lease *lease = arg;
	int64_t seconds = lease->seconds > 0 ? lease->seconds : EPP_LIFETIME_DEFAULT_S;
	int period_ms = (int)(seconds * 1000 / RENEWALS_PER_LEASE);
	struct abx_error err;

	/* A sandbox that does expire is reported by the call that misses it. */
	for (int pause_ms = period_ms; !interrupt_wait(pause_ms);)
		pause_ms = sandbox_renew(lease->connection, seconds, 0, &err) == 0
		    ? period_ms
		    : (int)min_size(period_ms, RENEW_RETRY_MS);
}

int
lease_start(struct lease *lease, struct abx_error *err)
{
	return connection_has(lease->connection, EPP_TIMEOUT) ? worker_start(&lease->worker, renew_lease, lease, err)
							      : 0;
}

/* abx run: one command in a sandbox of its own. */
#include "cli/cmd.h"
#include "cli/hint.h"
#include "cli/http.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/sandbox.h"
#include "cli/transfer.h"

#define KEEP_S 3600

/* 0 leaves it to the engine. */
static int64_t
lease_seconds(const struct invocation *inv, bool renewable)
{
	int64_t usual = flag_given(inv, "keep") || !renewable ? KEEP_S : 0;

	if (!renewable)
		usual = (int64_t)min_size(usual + flag_int(inv, "timeout", 0), EPP_LIFETIME_MAX_S);
	return flag_int(inv, "lease", usual);
}

/*
 * Every path is tried.  The command's own failure, which usually explains a missing file, decides the status.
 * A sandbox that holds the only copy of a result is kept.
 */
static int
collect_downloads(
    const struct invocation *inv, const struct connection *connection, int status, bool *keep, struct abx_error *err)
{
	js_foreach (item, flag_value(inv, "download")) {
		auto_free char *remote = path_within(flag_text(inv, "cwd", NULL), js_as_string(item));
		struct abx_error fault;

		if (download(connection, remote, NULL, &fault) == 0 || interrupt_wait(0))
			continue;
		if (!*keep && fault.code != ABX_NO_FILE && fault.code != ABX_NO_SANDBOX) {
			*keep = true;
			output_notice(
			    "keeping %s, since not all of %s could be downloaded", connection->reference, remote);
		}
		if (status != 0) {
			output_notice("%s", fault.msg);
		} else {
			*err = fault;
			status = -1;
		}
	}
	return status;
}

static int
use_sandbox(
    const struct invocation *inv, struct job *job, const struct strv *uploads, bool *keep, struct abx_error *err)
{
	if (upload_planned(job->connection, uploads, err) < 0)
		return -1;

	int status = job_run(job, err);
	hint_after(job, inv, status);
	if (flag_given(inv, "keep") || flag_given(inv, "download"))
		job_kill(job);
	return collect_downloads(inv, job->connection, status, keep, err);
}

static int
handle_run(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_job struct job job = { &connection, .collects = output.json };
	auto_strv struct strv uploads = { 0 };
	auto_json json_object *record = NULL;
	struct abx_error fault;

	if (job_prepare(&job, inv, 0, err) < 0 || upload_plan(&uploads, inv, err) < 0 ||
	    connection_open(&connection, inv, NULL, err) < 0)
		return -1;

	bool keep = flag_given(inv, "keep"), renewable = connection_has(&connection, EPP_TIMEOUT);
	struct lease lease = { .connection = &connection, .seconds = lease_seconds(inv, renewable) };
	if (sandbox_create(&connection, inv, flag_text(inv, "template", NULL), lease.seconds, &record, err) < 0)
		return -1;
	if (lease.seconds == 0)
		lease.seconds = (int64_t)js_as_number(js_get(js_get(record, "info"), "timeout"));
	if (keep)
		output_notice("keeping %s", connection.reference);

	int status = lease_start(&lease, err);
	if (status == 0)
		status = use_sandbox(inv, &job, &uploads, &keep, err);
	worker_stop(&lease.worker);
	if (!keep)
		sandbox_discard(&connection);
	else if (renewable && sandbox_renew(&connection, KEEP_S, GRACE_CLEANUP_MS, &fault) < 0)
		output_notice("%s may end in less than an hour: %s", connection.reference, fault.msg);

	inv->salvage = job_result(&job);
	if (keep)
		js_set(
		    inv->salvage, JS_STR("sandbox_id", connection.sandbox_id), JS_STR("provider", connection.provider));
	if (status >= 0 && output.json)
		output_json(inv->salvage);
	return status;
}

const struct command cmd_run = {
	.name = "run",
	.summary = "Run a command in a new sandbox, then delete the sandbox",
	.details = COMMAND_DETAILS "\n\nExample: abx run --upload . --download dist -- make dist",
	.operands = "-- COMMAND...",
	.takes_command = true,
	.flags = FLAGS(CREATE_FLAGS,
	    FLAG("download", 'd', FLAG_LIST, "PATH", "Copy a file or folder here afterwards, even after a failure"),
	    FLAG("timeout", 't', FLAG_INT, "S", "Kill the command after this long (default: never)"),
	    FLAG("keep", 'k', .help = "Leave the sandbox for an hour, and print its id on stderr"), LEASE_FLAG,
	    JOB_FLAGS),
	.handler = handle_run,
};

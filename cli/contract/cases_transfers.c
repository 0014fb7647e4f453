/* Large files, and transfers that break off. */
#include "cli/contract/cases.h"
#include "cli/contract/host.h"
#include "cli/interrupt.h"

#define NEEDS_FILE_PIPES (NEEDS_FILES | EPP_FILES_PIPE)
#define PLAIN_SIZE (3 * MIB) /* fits one line of plain EPP/1 */
#define LARGE_SIZE (96 * MIB)
#define GROWTH_MAX (72 * MIB)      /* leaves a garbage collector room, but not a whole file */
#define UNBUFFERED_SIZE (32 * MIB) /* more than the pipes and sockets on the way can hold */
#define COMMIT_WAIT_MS 200

static void
test_files_of_megabytes(void)
{
	struct js_bytes content = trial_noise(PLAIN_SIZE);

	box_write_bytes("/files/content", "megabytes", NULL, content);
	box_check_file("megabytes", content);
}

static void
test_large_file_takes_constant_memory(void)
{
	struct js_bytes content = trial_noise(LARGE_SIZE);

	box_write("large", "");

	json_object *providers = host_provider_trees();
	host_reset_peak_memory(providers);

	size_t before = host_peak_memory(providers);
	box_write_bytes("/files/content", "large", NULL, content);
	box_check_file("large", content);

	size_t after = host_peak_memory(providers);
	box_call("DELETE", "/files", .path = "large");
	CHECK(after < before + GROWTH_MAX, "the provider grew by %zu MiB for a file of %zu", (after - before) / MIB,
	    LARGE_SIZE / MIB);
}

static void
test_broken_upload_leaves_the_old_file(void)
{
	struct js_bytes part = trial_noise(MIB);
	struct abx_error err;

	box_write("broken/file", "old");

	auto_exchange struct exchange *upload =
	    box_open(REQUEST("PUT", "/files/content", .path = "broken/file", .streams_body = true));
	if (upload != NULL && exchange_write(upload, part.data, part.len, &err) < 0)
		trial_error(&err);
	trial_pause(COMMIT_WAIT_MS);
	exchange_release(&upload);
	trial_note("- the client hangs up after %zu bytes", part.len);
	trial_pause(COMMIT_WAIT_MS);
	box_check_file("broken/file", TEXT_BYTES("old"));
	CHECK_SOON(js_count(js_get(box_call("GET", "/files/list", .path = "broken"), "entries")) == 1,
	    "the upload left a file behind");
}

static struct exchange *
start_long_download(void)
{
	box_write_bytes("/files/content", "long", NULL, trial_noise(UNBUFFERED_SIZE));
	return box_open(REQUEST("GET", "/files/content", .path = "long"));
}

static void
test_cancelled_download_frees_the_provider(void)
{
	auto_exchange struct exchange *download = start_long_download();

	exchange_release(&download);
	trial_note("- the client hangs up");
	box_write("long", "short");
	box_check_file("long", TEXT_BYTES("short"));
}

static void
test_broken_download_never_looks_complete(void)
{
	box_create();

	auto_exchange struct exchange *download = start_long_download();
	struct abx_error err;
	const void *bytes;
	size_t total = 0;
	ssize_t len = -1;

	box_delete_unnoticed();
	while (trial_open() && (len = exchange_read(download, &bytes, &err)) > 0)
		total += len;
	if (interrupt_check(&err) < 0)
		trial_error(&err);
	CHECK(
	    len < 0 || total == UNBUFFERED_SIZE, "%zu of %zu bytes passed for the whole file", total, UNBUFFERED_SIZE);
}

const struct contract_case transfer_cases[] = {
	REQUIRED(test_files_of_megabytes, NEEDS_FILES),
	PROMISED(test_large_file_takes_constant_memory, NEEDS_FILE_PIPES),
	PROMISED(test_broken_upload_leaves_the_old_file, NEEDS_FILE_PIPES),
	PROMISED(test_cancelled_download_frees_the_provider, NEEDS_FILE_PIPES),
	PROMISED(test_broken_download_never_looks_complete, NEEDS_FILE_PIPES),
	{ 0 },
};

/* Small files, folders, and watching them. */
#include "cli/contract/cases.h"

#define UNICODE_TEXT "h\xc3\xa9llo \xe4\xb8\x96\xe7\x95\x8c \xf0\x9f\x8c\x8d"
#define CROWD 1200

static json_object *
list(const char *path, const char *query)
{
	return js_get(box_call("GET", "/files/list", .path = path, .query = query), "entries");
}

static void
make_folder(const char *path)
{
	box_call("POST", "/files/mkdir", .body = BODY(JS_STR("path", path)));
}

static void
test_files_roundtrip(void)
{
	box_write("contract.txt", "hello\n");
	box_check_file("contract.txt", TEXT_BYTES("hello\n"));
}

static void
test_files_binary_and_unicode(void)
{
	struct js_bytes noise = trial_noise(KIB);

	box_write_bytes("/files/content", "mixed", NULL, noise);
	box_check_file("mixed", noise);
	box_write("mixed", UNICODE_TEXT);
	box_check_file("mixed", TEXT_BYTES(UNICODE_TEXT));
	box_write("mixed", "");
	box_check_file("mixed", TEXT_BYTES(""));
}

static void
test_files_directory_operations(void)
{
	make_folder("folder");
	check_member(box_call("GET", "/files/info", .path = "folder"), "type", "directory");
	box_write("folder/a.txt", "abc");
	check_member(box_call("GET", "/files/info", .path = "folder/a.txt"), "size", "3");
	CHECK(count_with(list("folder", NULL), "name", "a.txt") == 1, "the listing lacks a.txt");
	box_call("POST", "/files/move",
	    .body = BODY(JS_STR("source", "folder/a.txt"), JS_STR("destination", "folder/b.txt")));
	CHECK(!box_exists("folder/a.txt"), "a moved file is still at its old path");
	box_check_file("folder/b.txt", TEXT_BYTES("abc"));
	box_call("DELETE", "/files", .path = "folder/b.txt");
	CHECK(!box_exists("folder/b.txt"), "a removed file still exists");
}

static void
test_missing_file_is_a_typed_not_found(void)
{
	bool erred = FAILS(box_read_bytes("/files/content", "no-such-file"));

	if (!erred || trial.error.code != ABX_NO_RESOURCE)
		check_error(erred, ABX_NO_FILE, "reading a missing file");
}

static void
test_other_file_errors_are_not_absence(void)
{
	make_folder("not-a-file");
	CHECK(FAILS(box_read_bytes("/files/content", "not-a-file")), "reading a folder succeeded");
	CHECK(trial.error.code != ABX_NO_FILE && trial.error.code != ABX_NO_RESOURCE,
	    "a folder that cannot be read as a file is said not to exist");
}

static void
test_file_names_stay_text(void)
{
	const char *name = "-a b'\"$(x)*;%2F#?&\\ " UNICODE_TEXT;

	make_folder("names");
	box_write(trial_format("names/%s", name), "odd");
	box_check_file(trial_format("names/%s", name), TEXT_BYTES("odd"));
	CHECK(count_with(list("names", NULL), "name", name) == 1, "the listing lacks %s", name);
}

static void
test_folders_nest(void)
{
	make_folder("nest/made/deep");
	box_write("nest/implied/leaf", "leaf");
	CHECK(js_count(list("nest", NULL)) == 2, "a listing of depth 1 should have made and implied");
	CHECK(js_count(list("nest", "depth=2")) == 4, "a listing of depth 2 should also have deep and leaf");
	box_call("DELETE", "/files", .path = "nest");
	CHECK(!box_exists("nest"), "a removed folder still exists");
}

static void
test_commands_and_file_routes_share_files(void)
{
	box_write("there", "sent");
	box_output("cat there >back");
	box_check_file("back", TEXT_BYTES("sent"));
}

static void
test_long_listing_is_complete(void)
{
	box_output(trial_format("mkdir crowd && n=0 && while [ $((n += 1)) -le %d ]; do : >crowd/$n; done", CROWD));

	size_t count = js_count(list("crowd", NULL));
	CHECK(count == CROWD, "%zu of %d files are listed", count, CROWD);
}

static void
test_upload_sets_the_mode(void)
{
	box_write_bytes("/files/content", "program", "mode=750", TEXT_BYTES("true\n"));
	CHECK(has_prefix(box_output("ls -l program"), "-rwxr-x---"), "the file's mode is not 750");
}

static void
test_archive_roundtrip(void)
{
	box_write("packed/inner/leaf", "leaf");
	box_write_bytes("/files/archive", "unpacked", NULL, box_read_bytes("/files/archive", "packed"));
	box_check_file("unpacked/inner/leaf", TEXT_BYTES("leaf"));
}

static void
await_file_event(struct sse *watch, const char *type, const char *name)
{
	for (bool found = false; trial_open() && !found;) {
		json_object *event = trial_keep(stream_next_event(watch));
		const char *slash = strrchr(member_text(event, "path"), '/');

		CHECK(event != NULL, "no event says that %s was %s", name, type);
		trial_note("< %s", js_print(event, NULL));
		found = member_is(event, "type", type) &&
		    streq(slash != NULL ? slash + 1 : member_text(event, "path"), name);
	}
}

static void
test_watch_reports_changes(void)
{
	make_folder("watched/inner");

	auto_sse struct sse watch = { .exchange = box_open(REQUEST(
					  "GET", "/files/watch", .path = "watched", .query = "recursive=true")) };
	if (watch.exchange != NULL)
		exchange_limit_wait(watch.exchange, rig.patience_s * 1000);
	box_output(": >watched/inner/news");
	await_file_event(&watch, "created", "news");
	box_output("echo more >>watched/inner/news");
	await_file_event(&watch, "modified", "news");
	box_output("rm watched/inner/news");
	await_file_event(&watch, "deleted", "news");
}

const struct contract_case file_cases[] = {
	REQUIRED(test_files_roundtrip, NEEDS_FILES),
	REQUIRED(test_files_binary_and_unicode, NEEDS_FILES),
	REQUIRED(test_files_directory_operations, NEEDS_FILES),
	REQUIRED(test_missing_file_is_a_typed_not_found, NEEDS_FILES),
	PROMISED(test_other_file_errors_are_not_absence, NEEDS_FILES),
	PROMISED(test_file_names_stay_text, NEEDS_FILES),
	PROMISED(test_folders_nest, NEEDS_FILES),
	PROMISED(test_commands_and_file_routes_share_files, NEEDS_FILES | NEEDS_COMMANDS),
	PROMISED(test_long_listing_is_complete, NEEDS_FILES | NEEDS_COMMANDS),
	PROMISED(test_upload_sets_the_mode, NEEDS_FILES | NEEDS_COMMANDS | EPP_FILES_PIPE),
	PROMISED(test_archive_roundtrip, NEEDS_FILES | EPP_FILES_ARCHIVE),
	PROMISED(test_watch_reports_changes, NEEDS_FILES | NEEDS_COMMANDS | EPP_WATCH | EPP_FILES_EVENTS),
	{ 0 },
};

#include "plugins/docker/state.h"

#include <fcntl.h>

#include "epp/tree.h"
#include "plugins/cloud/owner.h"

#define NOTE_VERSION 1
#define NOTE_KEPT_MS (86400 * INT64_C(1000))
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static char *owner, *owner_label;
static int notes = -1;

int
state_configure(const char *data_dir, struct abx_error *err)
{
	auto_free char *path = xformat("%s/sandboxes", data_dir);

	if (tree_make(AT_FDCWD, path, 0700) < 0 || (notes = open(path, FOLDER_FLAGS)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot use %s", data_dir);
	if ((owner = cloud_owner(data_dir, err)) == NULL)
		return -1;
	owner_label = xformat(LABEL_OWNER "=%s", owner);
	return 0;
}

const char *
state_owner(void)
{
	return owner;
}

const char *
state_owner_label(void)
{
	return owner_label;
}

bool
state_owns(json_object *labels)
{
	return streq(js_as_text(js_get(labels, LABEL_OWNER)), owner);
}

bool
state_id_valid(const char *id)
{
	return strlen(id) == STATE_ID_LENGTH && strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == STATE_ID_LENGTH;
}

struct note
state_read(const char *id)
{
	struct note note = { 0 };
	struct abx_error same_as_none;
	size_t len;
	auto_free char *text = state_id_valid(id) ? read_file_at(notes, id, KIB, &len) : NULL;
	auto_json json_object *stored = text != NULL ? js_parse(text, len, &same_as_none) : NULL;

	js_read(stored, &same_as_none, JS_FIELD("started_ms", &note.started_ms),
	    JS_FIELD("expires_ms", &note.expires_ms), JS_FIELD("paused", &note.paused));
	return note;
}

int
state_write(const char *id, struct note note, struct abx_error *err)
{
	auto_json json_object *stored =
	    js_object(JS_INT("version", NOTE_VERSION), JS_INT("started_ms", note.started_ms),
		JS_INT("expires_ms", note.expires_ms), JS_BOOL("paused", note.paused));

	if (draft_write(notes, id, 0600, js_print(stored, NULL)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot note the sandbox's deadline in the abx home");
	return 0;
}

void
state_forget(const char *id)
{
	if (state_id_valid(id))
		unlinkat(notes, id, 0);
}

void
state_sweep(void)
{
	auto_strv struct strv ids = { 0 };

	strv_list_folder(&ids, notes, ".");
	for (size_t i = 0; i < ids.count; i++)
		if (wall_ms() - state_read(ids.items[i]).expires_ms > NOTE_KEPT_MS)
			state_forget(ids.items[i]);
}

int
state_not_found(const char *id, struct abx_error *err)
{
	struct note note = state_read(id);

	if (note.expires_ms == 0)
		return error_set(err, ABX_NO_SANDBOX, "the sandbox %.80s does not exist", id);
	if (note.expires_ms > wall_ms())
		return error_set(err, ABX_NO_SANDBOX,
		    "the sandbox %s ended when its container was stopped or ran out of memory, or is on another daemon",
		    id);
	error_set(err, ABX_NO_SANDBOX, "the sandbox %s expired at %s", id, iso_time_format(note.expires_ms).text);
	return error_suggest(err, "Create a new one with a longer timeout, or renew the timeout while you use it.");
}

#include "plugins/hetzner/folder.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "epp/tree.h"

#define NOTE "note.json"
#define NOTE_VERSION 1
#define KEPT_MS (86400 * INT64_C(1000))

/* The paths are relative, since ssh runs in the folder.  The alias holds whatever address the server has. */
#define SSH_CONFIG \
	"HostName %s\nUser root\nIdentityFile " FOLDER_KEY "\nIdentitiesOnly yes\nIdentityAgent none\n" \
	"HostKeyAlias server\nUserKnownHostsFile known_hosts\nGlobalKnownHostsFile /dev/null\nUpdateHostKeys no\n"

static char *sandboxes;

void
folder_configure(const char *data_dir)
{
	sandboxes = xformat("%s/sandboxes", data_dir);
}

bool
folder_id_valid(const char *id)
{
	return strlen(id) == FOLDER_ID_LENGTH && strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") == FOLDER_ID_LENGTH;
}

char *
folder_path(const char *id)
{
	return xformat("%s/%s", sandboxes, id);
}

static int
open_folder(const char *id)
{
	auto_free char *path = folder_path(id);

	errno = ENOENT;
	return folder_id_valid(id) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

int
folder_create(char id[FOLDER_ID_LENGTH + 1], struct abx_error *err)
{
	random_name(id, FOLDER_ID_LENGTH + 1);

	auto_free char *path = folder_path(id);
	auto_fd int dir = tree_make(AT_FDCWD, path, 0700) < 0 ? -1 : open_folder(id);
	return dir < 0 || flock(dir, LOCK_EX) < 0 ? error_errno(err, ABX_CREATION, "cannot make %s", path)
						  : take_fd(&dir);
}

enum folder_state
folder_state(const char *id)
{
	auto_fd int dir = open_folder(id);

	if (dir < 0)
		return FOLDER_ABSENT;
	if (flock(dir, LOCK_SH | LOCK_NB) < 0)
		return FOLDER_CREATING;
	return faccessat(dir, NOTE, F_OK, 0) < 0 && errno == ENOENT ? FOLDER_ABANDONED : FOLDER_WHOLE;
}

int
folder_write_login(int dir, const char *address, const char *host_key, struct abx_error *err)
{
	auto_free char *config = xformat(SSH_CONFIG, address), *known = xformat("server %s", host_key);
	struct in_addr parsed;

	if (inet_pton(AF_INET, address, &parsed) != 1)
		return error_set(err, ABX_CREATION, "Hetzner gave the server no IPv4 address");
	if (draft_write(dir, "known_hosts", 0600, known) < 0 || draft_write(dir, FOLDER_SSH_CONFIG, 0600, config) < 0)
		return error_errno(err, ABX_CREATION, "cannot store the server's address in the abx home");
	return 0;
}

bool
folder_has_login(const char *id)
{
	auto_fd int dir = open_folder(id);

	return dir >= 0 && faccessat(dir, FOLDER_SSH_CONFIG, F_OK, 0) == 0;
}

void
folder_remove_login(const char *id)
{
	auto_fd int dir = open_folder(id);

	for (const char *const *name = JS_CHOICES(FOLDER_SSH_CONFIG, FOLDER_KEY, "known_hosts");
	     dir >= 0 && *name != NULL; name++)
		unlinkat(dir, *name, 0);
}

int
folder_write_note(const char *id, const char *inner, json_object *record, struct abx_error *err)
{
	auto_json json_object *note =
	    js_object(JS_INT("version", NOTE_VERSION), JS_STR("inner", inner), JS_REF("record", record));
	auto_fd int dir = open_folder(id);

	if (dir < 0 || draft_write(dir, NOTE, 0600, js_print(note, NULL)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot note the sandbox %s in the abx home", id);
	return 0;
}

json_object *
folder_read_note(const char *id, struct abx_error *err)
{
	auto_fd int dir = open_folder(id);
	size_t len;
	auto_free char *text = dir < 0 ? NULL : read_file_at(dir, NOTE, MIB, &len);
	json_object *note = NULL;

	if (text == NULL && errno == ENOENT)
		error_set(err, ABX_NO_SANDBOX, "the sandbox %.80s does not exist", id);
	else if (text == NULL)
		error_errno(err, ABX_PROVIDER, "cannot read %s/%s/" NOTE, sandboxes, id);
	else if ((note = js_parse(text, len, err)) == NULL)
		error_recode(err, ABX_PROVIDER, "%s/%s/" NOTE " is damaged", sandboxes, id);
	return note;
}

void
folder_remove(const char *id)
{
	auto_free char *path = folder_path(id);

	if (folder_id_valid(id))
		tree_remove(AT_FDCWD, path);
}

static bool
read_expiry(json_object *note, int64_t *ret_ms)
{
	return iso_time_parse(js_as_text(js_get(js_get(note, "record"), "expires_at")), ret_ms);
}

/* Every new deadline rewrites the note, and none is more than a day away. */
void
folder_sweep(void)
{
	auto_strv struct strv ids = { 0 };
	struct stat st;

	strv_list_folder(&ids, AT_FDCWD, sandboxes);
	for (size_t i = 0; i < ids.count; i++) {
		auto_fd int dir = open_folder(ids.items[i]);

		if (dir >= 0 && fstat(dir, &st) == 0 && wall_ms() - st.st_mtime * INT64_C(1000) > 2 * KEPT_MS)
			folder_remove(ids.items[i]);
	}
}

int
folder_not_found(const char *id, struct abx_error *err)
{
	auto_json json_object *note = folder_read_note(id, err);
	int64_t expires_ms;

	if (note == NULL)
		return -1;
	if (!read_expiry(note, &expires_ms) || expires_ms > wall_ms())
		return error_set(err, ABX_NO_SANDBOX,
		    "the sandbox %s ended when its server was deleted or restarted, or is in another project", id);
	error_set(err, ABX_NO_SANDBOX, "the sandbox %s expired at %s", id, iso_time_format(expires_ms).text);
	return error_suggest(err, "Create a new one with a longer timeout, or renew the timeout while you use it.");
}

/* A static program cannot load the name service's modules, so it reads the files itself. */
#include "plugins/guest/passwd.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "epp/text.h"

#define TABLE_MAX (4 * MIB)

struct table {
	char *text;
	FILE *rows; /* NULL if there are none */
};

#define auto_table __attribute__((cleanup(table_close)))

/* Read whole first: the workload may have put a pipe there, and the guest must not wait for it. */
static struct table
table_open(const char *path)
{
	size_t len = 0;
	char *text = read_file_at(AT_FDCWD, path, TABLE_MAX, &len);

	return (struct table){ text, len > 0 ? fmemopen(text, len, "r") : NULL };
}

static void
table_close(struct table *table)
{
	if (table->rows != NULL)
		fclose(table->rows);
	free(table->text);
}

static bool
read_id(const char *text, id_t *ret_id)
{
	int64_t number;

	if (!text_to_int(text, &number) || number < 0 || number > INT32_MAX)
		return false;
	*ret_id = (id_t)number;
	return true;
}

static bool
find_user(const char *name, struct user *user)
{
	auto_table struct table table = table_open("/etc/passwd");

	*user = (struct user){ .home = "/" };

	bool is_number = read_id(name, &user->uid);
	for (struct passwd *row; table.rows != NULL && (row = fgetpwent(table.rows)) != NULL;) {
		if (is_number ? row->pw_uid == user->uid : streq(row->pw_name, name)) {
			*user = (struct user){ .uid = row->pw_uid, .gid = row->pw_gid };
			snprintf(user->name, sizeof(user->name), "%s", row->pw_name);
			snprintf(user->home, sizeof(user->home), "%s", is_set(row->pw_dir) ? row->pw_dir : "/");
			return true;
		}
	}
	snprintf(user->name, sizeof(user->name), "%s", user->uid == 0 ? "root" : name);
	return is_number || streq(name, "root");
}

static bool
find_group(const char *name, gid_t *ret_gid)
{
	if (read_id(name, ret_gid))
		return true;

	auto_table struct table table = table_open("/etc/group");
	for (struct group *row; table.rows != NULL && (row = fgetgrent(table.rows)) != NULL;) {
		if (streq(row->gr_name, name)) {
			*ret_gid = row->gr_gid;
			return true;
		}
	}
	return false;
}

int
passwd_find(const char *spec, struct user *ret_user, struct abx_error *err)
{
	auto_free char *name = xstrdup(spec);
	char *group = name;

	strsep(&group, ":");
	if (find_user(name, ret_user) && (!is_set(group) || find_group(group, &ret_user->gid)))
		return 0;
	error_set(err, ABX_BAD_VALUE, "the sandbox has no user \"%.80s\"", spec);
	return error_suggest(err, "Name one from its /etc/passwd, or give a number.");
}

const char *
passwd_user_name(uid_t uid)
{
	static struct user last;

	if (!is_set(last.name) || last.uid != uid) {
		auto_free char *number = xformat("%u", uid);

		find_user(number, &last);
		last.uid = uid;
	}
	return last.name;
}

const char *
passwd_group_name(gid_t gid)
{
	static char name[64];
	static gid_t last;

	if (is_set(name) && last == gid)
		return name;

	auto_table struct table table = table_open("/etc/group");
	snprintf(name, sizeof(name), "%u", last = gid);
	for (struct group *row; table.rows != NULL && (row = fgetgrent(table.rows)) != NULL;) {
		if (row->gr_gid == gid) {
			snprintf(name, sizeof(name), "%s", row->gr_name);
			break;
		}
	}
	return name;
}

int
passwd_set_groups(const struct user *user)
{
	auto_table struct table table = table_open("/etc/group");
	auto_buf struct buf groups = { 0 };

	for (struct group *row; table.rows != NULL && (row = fgetgrent(table.rows)) != NULL;)
		if (row->gr_mem != NULL && list_index((const char *const *)row->gr_mem, user->name) >= 0)
			buf_add(&groups, &row->gr_gid, sizeof(gid_t));
	return setgroups(groups.len / sizeof(gid_t), (gid_t *)(void *)groups.data);
}

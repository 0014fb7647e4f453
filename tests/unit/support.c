#include "tests/unit/support.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "epp/tree.h"

#define NOBODY 65534

static char scratch[] = "/tmp/abx-unit-XXXXXX";

void
scratch_enter(void)
{
	umask(022);
	cr_assert(mkdtemp(scratch) != NULL && chdir(scratch) == 0);
}

void
scratch_enter_unprivileged(void)
{
	/* Only the effective id, which Criterion needs back to report. */
	cr_assert(getuid() != 0 || seteuid(NOBODY) == 0 || errno == EINVAL);
	scratch_enter();
}

void
scratch_leave(void)
{
	cr_assert(seteuid(getuid()) == 0 && chdir("/") == 0 && tree_remove(AT_FDCWD, scratch) == 0);
}

void
put_file(const char *path, mode_t mode, const char *text)
{
	cr_assert_eq(tree_make_parent(AT_FDCWD, path, 0755), 0);
	cr_assert_eq(write_file_at(AT_FDCWD, path, O_CREAT | O_TRUNC, mode, text), 0);
}

void
assert_file(const char *path, const char *text)
{
	auto_free char *content = read_file_at(AT_FDCWD, path, GIB, NULL);

	cr_assert_not_null(content, "cannot read %s", path);
	cr_assert_str_eq(content, text);
}

void
assert_names(const char *path, const char *names)
{
	auto_strv struct strv found = { 0 };
	auto_buf struct buf joined = { 0 };

	cr_assert_eq(strv_list_folder(&found, AT_FDCWD, path), 0);
	for (size_t i = 0; i < found.count; i++)
		buf_printf(&joined, "%s%s", i > 0 ? " " : "", found.items[i]);
	cr_assert(streq(buf_text(&joined), names), "%s holds \"%s\"", path, joined.data);
}

void
assert_error(const struct abx_error *err, enum abx_code code, const char *fragment)
{
	cr_assert_eq(err->code, code, "got %s: %s", error_kinds[err->code].type, err->msg);
	cr_assert_not_null(strstr(err->msg, fragment), "\"%s\" lacks \"%s\"", err->msg, fragment);
}

json_object *
parsed(const char *text)
{
	struct abx_error err;
	json_object *value = js_parse(text, strlen(text), &err);

	cr_assert_not_null(value, "%s: %s", text, err.msg);
	return value;
}

void
assert_json(json_object *value, const char *text)
{
	const char *printed = js_print(value, NULL);

	cr_assert(streq(printed, text), "got %s, not %s", printed, text);
}

size_t
random_below(size_t bound)
{
	static unsigned short state[3] = { 1, 2, 3 };

	return (size_t)nrand48(state) % bound;
}

void
add_random_bytes(struct buf *out, size_t len)
{
	for (size_t i = 0; i < len; i++)
		buf_add(out, &(unsigned char){ random_below(256) }, 1);
}

#include "cli/dockerignore.h"

#include <ctype.h>
#include <fnmatch.h>

#include "epp/text.h"

/* With no blanks around it, and no empty or "." part. */
static char *
clean_rule(char *line)
{
	struct buf rule = { 0 };

	for (size_t len = strlen(line); len > 0 && isspace((unsigned char)line[len - 1]); len--)
		line[len - 1] = '\0';
	line += strspn(line, " \t");
	buf_add_text(&rule, line[0] == '!' ? "!" : "-");
	line += strspn(line, "! \t");
	for (const char *part; (part = strsep(&line, "/")) != NULL;)
		if (is_set(part) && !streq(part, "."))
			buf_printf(&rule, "%s%s", rule.len > 1 ? "/" : "", part);
	return buf_take(&rule);
}

int
dockerignore_read(struct strv *rules, int dir, const char *dockerfile, struct abx_error *err)
{
	auto_free char *text = read_file_at(dir, ".dockerignore", MIB, NULL);
	char *rest = text != NULL ? text_as_saved(text) : NULL;

	if (text == NULL && errno != ENOENT)
		return error_file(err, "cannot read .dockerignore");
	for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
		auto_free char *rule = clean_rule(line);

		if (line[0] != '#' && rule[1] != '\0')
			strv_push(rules, take(&rule));
	}
	strv_push(rules, xformat("!%s", dockerfile));
	return 0;
}

static const char *
next_part(const char *path)
{
	const char *end = strchrnul(path, '/');

	return end + (*end == '/');
}

/* Whether the pattern matches the path or a folder above it or, with or_below, could match something in it. */
static bool
matches(const char *pattern, const char *path, bool or_below)
{
	if (*pattern == '\0')
		return true;
	if (*path == '\0')
		return or_below;

	auto_free char *glob = xcheck(strndup(pattern, strcspn(pattern, "/")));
	auto_free char *name = xcheck(strndup(path, strcspn(path, "/")));
	if (streq(glob, "**"))
		return matches(next_part(pattern), path, or_below) || matches(pattern, next_part(path), or_below);
	if (has_prefix(glob, "**") && matches(pattern, next_part(path), or_below))
		return true;
	return fnmatch(glob, name, 0) == 0 && matches(next_part(pattern), next_part(path), or_below);
}

bool
dockerignore_keeps(const char *path, bool is_folder, void *arg)
{
	const struct strv *rules = arg;

	for (size_t i = rules->count; i > 0; i--) {
		bool keeps = rules->items[i - 1][0] == '!';

		if (matches(rules->items[i - 1] + 1, path, keeps && is_folder))
			return keeps;
	}
	return true;
}

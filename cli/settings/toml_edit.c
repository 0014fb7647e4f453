#include "cli/settings/toml_edit.h"

#include "engine/manifest/toml.h"

/* A table's header, a key with its value, or a line with neither.  start and end are those of whole lines. */
struct statement {
	const char *start, *equals, *content_end, *end;
};

static json_object *
parse(const char *text, size_t len)
{
	char fault[1];

	return toml_parse(text, len, fault, sizeof(fault));
}

json_object *
toml_find(json_object *tree, const char *path)
{
	auto_free char *keys = xstrdup(path);

	for (char *rest = keys; rest != NULL;)
		tree = js_get(tree, strsep(&rest, "."));
	return tree;
}

static const char *
skip_string(const char *at)
{
	const char quote = *at, *opening = at;
	size_t width = at[1] == quote && at[2] == quote ? 3 : 1;

	for (at += width; strncmp(at, opening, width) != 0; at++)
		at += quote == '"' && *at == '\\';
	/* A multi-line string may end in quotes of its own. */
	while (width == 3 && at[width] == quote)
		at++;
	return at + width;
}

static struct statement
read_statement(const char *at)
{
	struct statement statement = { .start = at, .content_end = at };

	for (int depth = 0; *at != '\0' && (*at != '\n' || depth > 0);) {
		if (*at == '#') {
			at = strchrnul(at, '\n');
		} else if (strchr(" \t\r\n", *at) != NULL) {
			at++;
		} else {
			depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
			if (*at == '=' && statement.equals == NULL)
				statement.equals = at;
			at = statement.content_end = *at == '"' || *at == '\'' ? skip_string(at) : at + 1;
		}
	}
	statement.end = at + (*at == '\n');
	return statement;
}

/* Append the statement's keys, each followed by a dot.  The parser undoes their quoting. */
static void
add_keys(struct buf *path, const struct statement *statement)
{
	const char *end = statement->equals != NULL ? statement->equals : statement->content_end;
	auto_free char *alone =
	    xformat("%.*s%s", (int)(end - statement->start), statement->start, statement->equals != NULL ? "=0" : "");
	auto_json json_object *tree = parse(alone, strlen(alone));

	for (struct js_cursor at = js_first_member(tree); at.key != NULL; at = js_first_member(at.value))
		buf_printf(path, "%s.", strchr(at.key, '.') == NULL ? at.key : "?");
}

static void
end_line(struct buf *out, const char *line_end)
{
	if (out->len > 0 && out->data[out->len - 1] != '\n')
		buf_add_text(out, line_end);
}

static void
rewrite(struct buf *out, const char *text, const char *path, const char *value, const char *line_end)
{
	const char *key = strrchr(path, '.') + 1, *copied = text, *after_sibling = NULL, *relative = NULL;
	auto_free char *target = xformat("%s.", path);
	auto_buf struct buf keys = { 0 };
	size_t table_len = 0;

	for (struct statement at = read_statement(text); *at.start != '\0'; at = read_statement(at.end)) {
		if (at.content_end == at.start)
			continue;
		keys.len = at.equals != NULL ? table_len : 0;
		add_keys(&keys, &at);
		if (at.equals == NULL)
			table_len = keys.len;

		if (value == NULL && has_prefix(buf_text(&keys), target)) {
			buf_add(out, copied, at.start - copied);
			copied = at.end;
		} else if (at.equals != NULL && streq(buf_text(&keys), target)) {
			buf_printf(out, "%.*s %s%s", (int)(at.equals + 1 - text), text, value, at.content_end);
			return;
		} else if (table_len <= (size_t)(key - path) && strncmp(buf_text(&keys), path, key - path) == 0) {
			after_sibling = at.end;
			relative = path + table_len;
		}
	}
	if (value == NULL) {
		buf_add_text(out, copied);
	} else if (after_sibling != NULL) {
		buf_add(out, text, after_sibling - text);
		end_line(out, line_end);
		buf_printf(out, "%s = %s%s%s", relative, value, line_end, after_sibling);
	} else {
		buf_add_text(out, text);
		end_line(out, line_end);
		buf_printf(out, "%s[%.*s]%s%s = %s%s", out->len > 0 ? line_end : "", (int)(key - 1 - path), path,
		    line_end, key, value, line_end);
	}
}

bool
toml_edit(struct buf *out, const char *text, const char *path, json_object *value, const char *line_end)
{
	rewrite(out, text, path, value != NULL ? js_print(value, NULL) : NULL, line_end);

	auto_json json_object *tree = parse(buf_text(out), out->len);
	return tree != NULL && json_object_equal(toml_find(tree, path), value);
}

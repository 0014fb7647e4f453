#include "cli/table.h"

#include <bsd/libutil.h>
#include <locale.h>
#include <wchar.h>

#include "cli/output.h"

/* How many columns UTF-8 text fills on a terminal, whatever the user's locale is. */
static size_t
display_width(const char *text)
{
	static locale_t utf8;
	size_t capacity = strlen(text) + 1;
	auto_free wchar_t *wide = xalloc(capacity * sizeof(*wide));

	if (utf8 == NULL)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

	locale_t previous = uselocale(utf8);
	int width = mbstowcs(wide, text, capacity) == (size_t)-1 ? -1 : wcswidth(wide, capacity);
	uselocale(previous);
	return width < 0 ? capacity - 1 : (size_t)width;
}

static void
put_table(json_object *rows)
{
	size_t columns = js_count(js_at(rows, 0)), padding = 0;
	auto_free size_t *widths = xalloc(columns * sizeof(*widths));
	auto_strv struct strv cells = { 0 };

	if (columns == 0)
		return;
	js_foreach_member (title, js_at(rows, 0))
		strv_push(&cells, xstrdup(title.key));
	js_foreach (row, rows)
		js_foreach_member (title, js_at(rows, 0))
			strv_push(&cells, output_cell(js_get(row, title.key)));
	for (size_t i = 0; i < cells.count; i++) {
		size_t width = display_width(cells.items[i]);

		if (width > widths[i % columns])
			widths[i % columns] = width;
	}
	for (size_t i = 0; i < cells.count; i++) {
		/* Padding is owed until more text comes, so that no line ends in blanks. */
		if (is_set(cells.items[i])) {
			printf("%*s%s", (int)padding, "", cells.items[i]);
			padding = 0;
		}
		padding += widths[i % columns] + 2 - display_width(cells.items[i]);
		if (i % columns == columns - 1) {
			putchar('\n');
			padding = 0;
		}
	}
}

void
table_print(json_object *rows, const char *if_empty)
{
	if (output.json)
		output_json(rows);
	else if (js_count(rows) == 0 && if_empty != NULL)
		output_success(NULL, "%s", if_empty);
	else
		put_table(rows);
}

static json_object *
cell(json_object *record, const struct column *column)
{
	json_object *value = js_get(record, column->member);
	char text[5];

	if (!column->is_size || output.json || value == NULL)
		return js_ref(value);
	humanize_number(
	    text, sizeof(text), (int64_t)js_as_number(value), "", HN_AUTOSCALE, HN_B | HN_NOSPACE | HN_DECIMAL);
	return js_string(text);
}

void
table_print_columns(json_object *records, const struct column *columns, const char *if_empty)
{
	auto_json json_object *rows = js_array();

	js_foreach (record, records) {
		json_object *row = js_object();

		for (const struct column *column = columns; column->title != NULL; column++)
			js_set(row, JS_OWN(column->title, cell(record, column)));
		js_append(rows, row);
	}
	table_print(rows, if_empty);
}

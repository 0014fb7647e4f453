#include "cli/named.h"

#include "cli/http.h"

int
named_list(const struct invocation *inv, const char *kind, const struct column *columns, struct abx_error *err)
{
	auto_free char *route = xformat("/%ss", kind);
	auto_free char *if_empty = xformat("No %ss found", kind);
	auto_json json_object *answer = NULL;

	if (http_ask(inv, NULL, &answer, err, "GET", route) < 0)
		return -1;
	table_print_columns(js_get(answer, route + strlen("/")), columns, if_empty);
	return 0;
}

int
named_delete(const struct connection *connection, const char *kind, const char *name, struct abx_error *err)
{
	auto_free char *escaped = http_escape(name);
	auto_free char *route = xformat("/%ss/%s", kind, escaped);

	if (strspn(name, ".") == strlen(name))
		return error_set(err, ABX_BAD_VALUE, "\"%s\" cannot name a %s", name, kind);
	return http_call(connection, NULL, err, "DELETE", route);
}

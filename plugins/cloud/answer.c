/* An answer as JSON, and what is in it. */
#include <ctype.h>

#include "plugins/cloud/cloud.h"

json_object *
cloud_parse(const struct cloud *cloud, const struct cloud_reply *reply, struct abx_error *err)
{
	const struct buf *body = &reply->body;
	size_t len = body->len;

	while (len > 0 && isspace((unsigned char)body->data[len - 1]))
		len--;
	if (len == 0 || (len == 4 && memcmp(body->data, "null", len) == 0))
		return js_object();

	json_object *answer = js_parse_container(body->data, len, err);
	if (answer == NULL) {
		error_recode(err, ABX_PROVIDER, "the answer of %s", cloud->name);
		error_suggest(err, "Check that the provider's address is that of the API.");
	}
	return answer;
}

json_object *
cloud_json(const struct cloud *cloud, const struct cloud_request *request, struct abx_error *err)
{
	auto_reply struct cloud_reply own = { 0 };
	struct cloud_request keeping = *request;

	keeping.reply = request->reply ?: &own;
	return cloud_send(cloud, &keeping, err) < 0 ? NULL : cloud_parse(cloud, keeping.reply, err);
}

int
cloud_read_fields(const struct cloud *cloud, json_object *answer, const struct js_field *fields, struct abx_error *err)
{
	if (answer == NULL)
		return -1;
	if (js_read_fields(answer, fields, false, err) < 0)
		return error_recode(err, ABX_PROVIDER, "the answer of %s", cloud->name);
	return 0;
}

json_object *
cloud_member(json_object *object, const char *path)
{
	for (const char *dot; path != NULL && (dot = strchr(path, '.')) != NULL; path = dot + 1) {
		auto_free char *key = xcheck(strndup(path, dot - path));

		object = js_get(object, key);
	}
	return path != NULL ? js_get(object, path) : object;
}

const char *
cloud_text(json_object *object, const char *path)
{
	json_object *value = cloud_member(object, path);

	return value != NULL ? js_as_text(value) : "";
}

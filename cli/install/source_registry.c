/* registry:ID, by way of an index: {"providers": [{id, version, url, sha256}]}. */
#include <curl/curl.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/install/source.h"

#define INDEX_MAX (16 * MIB)
#define FILE_SCHEME "file:"

static const char *
without_file_scheme(const char *url)
{
	return has_prefix(url, FILE_SCHEME) ? url + strlen(FILE_SCHEME) : url;
}

static json_object *
read_index(const char *location, const struct fetch *fetch, struct abx_error *err)
{
	auto_free char *file =
	    strstr(location, "://") != NULL ? source_download(location, INDEX_MAX, fetch, err) : xstrdup(location);
	auto_json json_object *index = NULL;
	json_object *rows;
	size_t len;

	if (file == NULL)
		return NULL;

	auto_free char *text = read_file_at(AT_FDCWD, file, INDEX_MAX, &len);
	if (text == NULL)
		error_errno(err, ABX_INSTALL, "cannot read it");
	else if ((index = js_parse(text, len, err)) != NULL &&
	    js_read(index, err, JS_FIELD("providers", &rows, .required = true, .shape = JS_ARRAY)) == 0)
		return js_ref(rows);
	error_recode(err, ABX_INSTALL, "the registry %s", location);
	return NULL;
}

/* What a remote index names is a URL whatever it looks like, so it cannot choose a local folder. */
static char *
resolve(const char *index, const char *reference)
{
	if (index[0] == '/') {
		reference = without_file_scheme(reference);
		return reference[0] == '/' || strstr(reference, "://") != NULL
		    ? xstrdup(reference)
		    : xformat("%.*s/%s", (int)(strrchr(index, '/') - index), index, reference);
	}

	CURLU *url = xcheck(curl_url());
	char *joined = NULL;
	if (curl_url_set(url, CURLUPART_URL, index, 0) == CURLUE_OK &&
	    curl_url_set(url, CURLUPART_URL, reference, 0) == CURLUE_OK)
		curl_url_get(url, CURLUPART_URL, &joined, 0);

	char *copy = xstrdup(joined);
	curl_free(joined);
	curl_url_cleanup(url);
	return copy;
}

static char *
fetch_row(json_object *source, const char *index, json_object *row, const struct fetch *fetch, struct abx_error *err)
{
	const char *reference = source_text(row, "url"), *sha256 = source_text(row, "sha256");
	auto_free char *location = is_set(reference) ? resolve(index, reference) : NULL;
	struct stat st;

	js_remove(source, "archive_sha256");
	if (location != NULL && location[0] == '/' && stat(location, &st) == 0 && S_ISDIR(st.st_mode))
		return take(&location);
	if (location != NULL && is_set(sha256))
		return source_fetch_archive(source, location, sha256, fetch, err);
	error_set(err, ABX_INSTALL, "the registry %s has no usable \"%s\" for %s", index,
	    location == NULL ? "url" : "sha256", source_text(row, "id"));
	return NULL;
}

char *
source_fetch_registry(json_object *source, const struct fetch *fetch, struct abx_error *err)
{
	const char *id = source_text(source, "id"), *recorded = without_file_scheme(source_text(source, "registry"));
	auto_free char *path = realpath(recorded, NULL);
	const char *index = path != NULL ? path : recorded;
	auto_json json_object *rows = read_index(index, fetch, err);

	if (rows == NULL)
		return NULL;
	js_foreach (row, rows)
		if (streq(source_text(row, "id"), id))
			return fetch_row(source, index, row, fetch, err);
	error_set(err, ABX_NO_PROVIDER, "the registry %s has no provider %s", index, id);
	error_suggest(err, "Check the id, or set ABX_PROVIDER_REGISTRY to another index.");
	return NULL;
}

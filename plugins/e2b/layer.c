#include "plugins/e2b/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>

#define BLOCK_SIZE (64 * KIB)
#define FILE_MAX (4 * MIB)
#define TOP "files"

#define auto_archive __attribute__((cleanup(archive_release)))

static void
archive_release(struct archive **slot)
{
	archive_free(take(slot));
}

static int
archive_failed(struct archive *archive, struct abx_error *err)
{
	return error_set(
	    err, ABX_BAD_VALUE, "the build context: %s", archive_error_string(archive) ?: "it is cut short");
}

static struct archive *
open_context(int context)
{
	struct archive *archive = xcheck(archive_read_new());

	lseek(context, 0, SEEK_SET);
	archive_read_support_format_tar(archive);
	archive_read_open_fd(archive, context, BLOCK_SIZE); /* a failure shows at the first header */
	return archive;
}

/* Without empty parts and dots; the context itself is "". */
static char *
normal(const char *path)
{
	auto_free char *copy = xstrdup(path ?: "");
	struct buf clean = { 0 };

	for (char *rest = copy, *part; (part = strsep(&rest, "/")) != NULL;)
		if (is_set(part) && !streq(part, "."))
			buf_printf(&clean, "%s%s", clean.len > 0 ? "/" : "", part);
	return buf_take(&clean);
}

/* 1 for an entry, and 0 at the end. */
static int
next_entry(struct archive *archive, struct archive_entry **ret_entry, struct abx_error *err)
{
	int status = archive_errno(archive) != 0 ? ARCHIVE_FATAL : archive_read_next_header(archive, ret_entry);

	if (status == ARCHIVE_WARN)
		archive_clear_error(archive);
	return status == ARCHIVE_EOF ? 0 : status < ARCHIVE_WARN ? archive_failed(archive, err) : 1;
}

char *
layer_read_file(int context, const char *path, struct abx_error *err)
{
	auto_archive struct archive *archive = open_context(context);
	auto_free char *wanted = normal(path);
	auto_buf struct buf text = { 0 };
	struct archive_entry *entry = NULL;
	int status;

	while ((status = next_entry(archive, &entry, err)) > 0) {
		auto_free char *name = normal(archive_entry_pathname(entry));

		if (!streq(name, wanted))
			continue;

		la_ssize_t len = archive_read_data(archive, buf_reserve(&text, FILE_MAX + 1), FILE_MAX + 1);
		if (len < 0)
			archive_failed(archive, err);
		else if ((text.len = len) > FILE_MAX || strlen(buf_text(&text)) != text.len)
			error_set(err, ABX_BAD_VALUE, "%s must be UTF-8 text of at most %zu MiB", path, FILE_MAX / MIB);
		else
			return buf_take(&text);
		return NULL;
	}
	if (status == 0)
		error_set(err, ABX_BAD_VALUE, "the build context has no %s", path);
	return NULL;
}

/* Where an entry goes: a matched file under its own name, and a matched folder's contents under theirs.  Or NULL. */
static const char *
place_of(const char *name, bool is_folder, const char *pattern, bool *ret_is_match_itself)
{
	const char *rest = name;

	*ret_is_match_itself = false;
	if (!is_set(pattern))
		return name;
	if (fnmatch(pattern, name, FNM_PATHNAME) == 0) {
		*ret_is_match_itself = !is_folder;
		return is_folder ? "" : strrchr(name, '/') != NULL ? strrchr(name, '/') + 1 : name;
	}
	if (fnmatch(pattern, name, FNM_PATHNAME | FNM_LEADING_DIR) != 0)
		return NULL;
	for (const char *slash = pattern; slash != NULL; slash = strchr(slash + 1, '/'))
		rest = strchr(rest, '/') + 1;
	return rest;
}

struct packing {
	struct archive *out;
	struct sha256_ctx hash;
	size_t count;
	char *only_file; /* the place of the first entry, if a pattern named that very file */
};

/* Times stay out of the hash, so that a fresh checkout still finds E2B's cache. */
static int
put_entry(
    struct packing *packing, struct archive *in, struct archive_entry *entry, const char *place, struct abx_error *err)
{
	auto_free char *path = xformat(TOP "/%s", place), *block = xalloc(BLOCK_SIZE);
	auto_free char *facts = xformat("%zu %s %o %jd %s\n", strlen(path), path, archive_entry_mode(entry),
	    (intmax_t)archive_entry_size(entry), archive_entry_symlink(entry) ?: "");
	la_ssize_t len;

	if (archive_entry_hardlink(entry) != NULL)
		return error_set(err, ABX_BAD_VALUE, "the build context holds %s as a hard link", place);
	archive_entry_copy_pathname(entry, path);
	sha256_update(&packing->hash, strlen(facts), (const uint8_t *)facts);
	if (archive_write_header(packing->out, entry) < ARCHIVE_WARN)
		return archive_failed(packing->out, err);
	while ((len = archive_read_data(in, block, BLOCK_SIZE)) > 0) {
		sha256_update(&packing->hash, len, (const uint8_t *)block);
		if (archive_write_data(packing->out, block, len) < 0)
			return archive_failed(packing->out, err);
	}
	return len < 0 ? archive_failed(in, err) : 0;
}

static int
put_matches(struct packing *packing, int context, const char *given, struct abx_error *err)
{
	auto_archive struct archive *in = open_context(context);
	auto_free char *pattern = normal(given);
	struct archive_entry *entry = NULL;
	size_t before = packing->count;
	int status;

	while ((status = next_entry(in, &entry, err)) > 0) {
		auto_free char *name = normal(archive_entry_pathname(entry));
		bool is_itself;
		const char *place = place_of(name, archive_entry_filetype(entry) == AE_IFDIR, pattern, &is_itself);

		if (place == NULL)
			continue;
		if (packing->count++ == 0 && is_itself)
			packing->only_file = xstrdup(place);
		if (put_entry(packing, in, entry, place, err) < 0)
			return -1;
	}
	if (status == 0 && packing->count == before && strpbrk(pattern, "*?[") == NULL)
		return error_set(err, ABX_BAD_VALUE, "COPY: the build context has no %s", given);
	return status;
}

int
layer_make(struct layer *layer, int context, json_object *patterns, const char *destination, struct abx_error *err)
{
	auto_archive struct archive *out = xcheck(archive_write_new());
	struct packing packing = { .out = out };
	uint8_t digest[SHA256_DIGEST_SIZE];

	sha256_init(&packing.hash);
	archive_write_set_format_gnutar(out);
	archive_write_add_filter_gzip(out);

	int status = archive_write_open_fd(out, layer->fd) == ARCHIVE_OK ? 0 : archive_failed(out, err);
	js_foreach (pattern, patterns)
		status = status < 0 ? -1 : put_matches(&packing, context, js_as_string(pattern), err);

	auto_free char *only_file = packing.only_file;
	if (status < 0)
		return -1;
	if (packing.count == 0)
		return error_set(
		    err, ABX_BAD_VALUE, "COPY: nothing in the build context matches %s", js_print(patterns, NULL));
	if (archive_write_close(out) != ARCHIVE_OK)
		return archive_failed(out, err);

	/* One file may be given a new name; all else is merged into a folder. */
	bool may_rename = only_file != NULL && packing.count == 1 && fnmatch("*/", destination, 0) != 0;
	layer->source = may_rename ? xformat(TOP "/%s", only_file) : xstrdup(TOP);
	sha256_digest(&packing.hash, sizeof(digest), digest);
	base16_encode_update(layer->hash, sizeof(digest), digest);
	layer->hash[2 * sizeof(digest)] = '\0';
	return 0;
}

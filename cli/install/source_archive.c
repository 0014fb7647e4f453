/* Downloading and unpacking a provider's archive. */
#include <archive.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/install/payload.h"
#include "cli/install/source.h"
#include "cli/interrupt.h"
#include "cli/progress.h"
#include "engine/manifest/manifest.h"
#include "engine/store/digest.h"
#include "epp/tar.h"
#include "epp/tree.h"

#define STALL_S 30L
#define REDIRECTS_MAX 5L
#define BLOCK_SIZE (256 * KIB)
#define ENTRIES_MAX ((size_t)10 * PAYLOAD_FILES_MAX) /* a provider may be one folder of a larger archive */

struct download {
	int fd, write_errno;
	size_t limit;
	struct progress progress;
};

static size_t
on_received(char *bytes, size_t, size_t len, void *arg)
{
	struct download *download = arg;

	progress_add(&download->progress, len);
	if ((size_t)download->progress.bytes > download->limit)
		return 0;
	if (write_all(download->fd, bytes, len) == 0)
		return len;
	download->write_errno = errno;
	return 0;
}

static int
on_progress(void *, curl_off_t, curl_off_t, curl_off_t, curl_off_t)
{
	return interrupt_wait(0);
}

static int
transfer(const char *url, struct download *download, bool allow_insecure, struct abx_error *err)
{
	CURL *easy = xcheck(curl_easy_init());
	char fault[CURL_ERROR_SIZE] = "";

	curl_easy_setopt(easy, CURLOPT_URL, url);
	curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, allow_insecure ? "https,http" : "https"); /* redirects too */
	curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(easy, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
	curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, STALL_S);
	curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, STALL_S);
	curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)download->limit);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, fault);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, download);
	curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
	if (is_set(getenv("SSL_CERT_FILE")))
		curl_easy_setopt(easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));

	CURLcode code = curl_easy_perform(easy);
	curl_easy_cleanup(easy);
	progress_clear(&download->progress);
	if (code == CURLE_FILESIZE_EXCEEDED || (size_t)download->progress.bytes > download->limit)
		return error_set(err, ABX_INSTALL, "it is larger than %zu MiB", download->limit / MIB);
	if (download->write_errno != 0)
		return error_set(err, ABX_INSTALL, "%s", strerror(download->write_errno));
	if (code == CURLE_OK)
		return 0;
	error_set(err, ABX_INSTALL, "%s", is_set(fault) ? fault : curl_easy_strerror(code));
	return error_suggest(err, "%s",
	    code == CURLE_PEER_FAILED_VERIFICATION
		? "To trust a private authority, name its certificate in SSL_CERT_FILE."
		: "Check the URL and the network.");
}

char *
source_download(const char *url, size_t limit, const struct fetch *fetch, struct abx_error *err)
{
	if (url[0] == '/')
		return xstrdup(url);
	if (source_check_url(url, fetch, err) < 0)
		return NULL;

	auto_free char *path = xformat("%s/download", fetch->scratch);
	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct download download = { .fd = fd, .limit = limit, .progress = { .verb = "Downloading", .name = url } };
	if (fd < 0)
		error_errno(err, ABX_INSTALL, "cannot write %s", path);
	else if (transfer(url, &download, fetch->allow_insecure, err) == 0)
		return take(&path);
	error_wrap(err, "cannot download %s", url);
	return NULL;
}

static int
decompression_failed(struct archive *archive, struct abx_error *err)
{
	const char *cause = archive_error_string(archive);

	return error_set(err, ABX_INSTALL, "%s", cause != NULL ? cause : "it is damaged");
}

static ssize_t
next_block(const void **ret_bytes, void *archive, struct abx_error *err)
{
	la_int64_t offset;
	size_t len;
	int status = archive_read_data_block(archive, ret_bytes, &len, &offset);

	if (status == ARCHIVE_EOF)
		return 0;
	if (status != ARCHIVE_OK)
		return decompression_failed(archive, err);
	if ((size_t)offset > PAYLOAD_MAX)
		return error_set(err, ABX_INSTALL, "its content is larger than %zu MiB", PAYLOAD_MAX / MIB);
	return interrupt_check(err) < 0 ? -1 : (ssize_t)len;
}

char *
source_unpack(const char *file, const struct fetch *fetch, struct abx_error *err)
{
	auto_free char *folder = xformat("%s/unpacked", fetch->scratch);
	auto_fd int dir = mkdir(folder, 0700) < 0 ? -1 : open(folder, O_PATH | O_CLOEXEC);
	struct archive *archive = xcheck(archive_read_new());
	struct archive_entry *whole;
	int status;

	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_raw(archive);
	if (dir < 0)
		status = error_errno(err, ABX_INSTALL, "cannot make %s", folder);
	else if (archive_read_open_filename(archive, file, BLOCK_SIZE) != ARCHIVE_OK ||
	    archive_read_next_header(archive, &whole) != ARCHIVE_OK)
		status = decompression_failed(archive, err);
	else
		status = tar_unpack_at_most(ENTRIES_MAX, dir, next_block, archive, err);
	archive_read_free(archive);
	if (status == 0)
		return take(&folder);
	error_recode(err, ABX_INSTALL, "cannot unpack the archive");
	error_suggest(err, "Check that it is a tar archive of plain files, and not, say, a login page.");
	return NULL;
}

/* The archive's subdir, below the one folder that wraps everything if there is one.  Neither may be a symlink. */
static char *
find_root(const char *unpacked, const char *subdir, struct abx_error *err)
{
	auto_fd int dir = open(unpacked, O_PATH | O_CLOEXEC);
	auto_strv struct strv names = { 0 };
	const char *wrapper = ".";
	size_t folders = 0;
	struct stat st;

	if (faccessat(dir, MANIFEST_NAME, F_OK, 0) < 0 && faccessat(dir, subdir, F_OK, 0) < 0)
		strv_list_folder(&names, dir, ".");
	for (size_t i = 0; i < names.count; i++)
		if (fstatat(dir, names.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode))
			wrapper = folders++ == 0 ? names.items[i] : ".";

	auto_free char *inner = xformat("%s/%s", wrapper, subdir);
	auto_fd int root = tree_open_beneath(dir, inner, O_PATH | O_DIRECTORY);
	if (root >= 0)
		return xformat("%s/%s", unpacked, inner);
	error_set(err, ABX_INSTALL, "the archive has no folder %s", subdir);
	return NULL;
}

char *
source_fetch_archive(
    json_object *source, const char *url, const char *sha256, const struct fetch *fetch, struct abx_error *err)
{
	auto_free char *file = source_download(url, PAYLOAD_MAX, fetch, err);
	struct digest digest;

	if (file == NULL)
		return NULL;
	if (digest_file(file, &digest, err) < 0) {
		error_recode(err, ABX_INSTALL, "the archive");
		return NULL;
	}
	if (sha256 != NULL && strcasecmp(sha256, digest.hex) != 0) {
		error_set(err, ABX_INTEGRITY, "%s has the SHA-256 %s, and should have %s", url, digest.hex, sha256);
		error_suggest(err, "Try again later, or tell whoever keeps the registry.");
		return NULL;
	}
	js_set(source, JS_STR("archive_sha256", digest.hex));

	auto_free char *unpacked = source_unpack(file, fetch, err);
	return unpacked != NULL ? find_root(unpacked, source_text(source, "subdir"), err) : NULL;
}

#include "plugins/local/image.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "epp/tree.h"
#include "plugins/local/spec.h"
#include "plugins/local/store.h"
#include "plugins/local/unpack.h"

#define DOCUMENT_MAX (4 * MIB)
#define INDEX_DEPTH_MAX 4
#define BLOBS "blobs/sha256/"
#define PACKED "packed"

/* A file of the image, which is checked against its name if that is a digest. */
struct blob {
	const char *path;
	int fd;
	struct sha256_ctx hash;
	uint8_t block[256 * KIB];
};

static void
blob_free(struct blob **slot)
{
	if (*slot != NULL)
		close_at(&(*slot)->fd);
	free_at(slot);
}

#define auto_blob __attribute__((cleanup(blob_free)))

static struct blob *
blob_open(int packed, const char *path, struct abx_error *err)
{
	auto_blob struct blob *blob = xalloc(sizeof(*blob));

	blob->path = path;
	sha256_init(&blob->hash);
	if ((blob->fd = tree_open_in_root(packed, path, O_RDONLY | O_NONBLOCK)) >= 0)
		return take(&blob);
	error_errno(err, ABX_BAD_VALUE, "the image's %.200s", path);
	return NULL;
}

static ssize_t
blob_read(const void **ret_bytes, void *arg, struct abx_error *err)
{
	struct blob *blob = arg;
	ssize_t len = read(blob->fd, blob->block, sizeof(blob->block));
	char hex[2 * SHA256_DIGEST_SIZE + 1] = "";

	*ret_bytes = blob->block;
	if (len < 0)
		return error_errno(err, ABX_BAD_VALUE, "the image's %.200s", blob->path);
	if (!has_prefix(blob->path, BLOBS))
		return len;
	sha256_update(&blob->hash, len, blob->block);
	if (len > 0)
		return len;
	sha256_digest(&blob->hash, SHA256_DIGEST_SIZE, blob->block);
	base16_encode_update(hex, SHA256_DIGEST_SIZE, blob->block);
	return streq(hex, blob->path + strlen(BLOBS))
	    ? 0
	    : error_set(err, ABX_BAD_VALUE, "the image's %.200s is damaged: it does not match its digest", blob->path);
}

static json_object *
read_document(int packed, const char *path, struct abx_error *err)
{
	auto_blob struct blob *blob = blob_open(packed, path, err);
	auto_buf struct buf text = { 0 };
	const void *bytes;
	ssize_t len = -1;

	while (blob != NULL && text.len <= DOCUMENT_MAX && (len = blob_read(&bytes, blob, err)) > 0)
		buf_add(&text, bytes, len);
	if (len > 0)
		error_set(err, ABX_BAD_VALUE, "the image's %.200s is over %zu MiB", path, DOCUMENT_MAX / MIB);

	json_object *document = len == 0 ? js_parse_container(buf_text(&text), text.len, err) : NULL;
	if (len == 0 && document == NULL)
		error_wrap(err, "the image's %.200s", path);
	return document;
}

/* As images spell it. */
static const char *
own_architecture(void)
{
	static struct utsname host;

	uname(&host);
	return streq(host.machine, "x86_64") ? "amd64" : streq(host.machine, "aarch64") ? "arm64" : host.machine;
}

/* A config, or a descriptor's platform.  One that names none may run anywhere. */
static bool
runs_here(json_object *platform)
{
	const char *os = js_as_string(js_get(platform, "os")), *cpu = js_as_string(js_get(platform, "architecture"));

	return (!is_set(os) || streq(os, "linux")) && (!is_set(cpu) || streq(cpu, own_architecture()));
}

static json_object *
blob_path(json_object *descriptor)
{
	auto_free char *path = xformat("blobs/%s", js_as_text(js_get(descriptor, "digest")));
	char *colon = strchr(path, ':');

	if (colon != NULL)
		*colon = '/';
	return js_string(path);
}

static json_object *
not_one_image(size_t count, struct abx_error *err)
{
	error_set(err, ABX_BAD_VALUE, "it holds %zu images for linux/%s", count, own_architecture());
	error_suggest(err, "Save one image alone, or name one of a layout: oci:FOLDER:TAG.");
	return NULL;
}

/* From an OCI index down to the one image for this machine, as the entry of a `docker save` manifest. */
static json_object *
follow_index(int packed, const char *path, int depth, struct abx_error *err)
{
	auto_json json_object *document = read_document(packed, path, err);
	auto_json json_object *fitting = js_object();

	if (document == NULL)
		return NULL;
	if (!js_has(document, "manifests") || depth == INDEX_DEPTH_MAX) {
		json_object *layers = js_array();

		js_foreach (layer, js_get(document, "layers"))
			js_append(layers, blob_path(layer));
		return js_object(JS_OWN("Config", blob_path(js_get(document, "config"))), JS_OWN("Layers", layers));
	}
	js_foreach (descriptor, js_get(document, "manifests")) {
		auto_json json_object *next = blob_path(descriptor);

		if (runs_here(js_get(descriptor, "platform")))
			js_set(fitting, JS_NULL(js_as_string(next)));
	}
	return js_count(fitting) == 1 ? follow_index(packed, js_first_member(fitting).key, depth + 1, err)
				      : not_one_image(js_count(fitting), err);
}

static bool
has_entry(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static json_object *
find_manifest(int packed, struct abx_error *err)
{
	if (!has_entry(packed, "manifest.json"))
		return follow_index(packed, "index.json", 0, err);

	auto_json json_object *images = read_document(packed, "manifest.json", err);
	if (images == NULL)
		return NULL;
	if (js_is(images, json_type_array))
		return js_count(images) == 1 ? js_ref(js_at(images, 0)) : not_one_image(js_count(images), err);
	error_set(err, ABX_BAD_VALUE, "its manifest.json is not that of `docker save`");
	return NULL;
}

static json_object *
apply_layers(int packed, struct unpacking *unpacking, struct abx_error *err)
{
	auto_json json_object *manifest = find_manifest(packed, err);
	json_object *layers;
	const char *config_path;

	if (manifest == NULL ||
	    js_read(manifest, err, JS_FIELD("Config", &config_path, .required = true),
		JS_FIELD("Layers", &layers, .required = true, .shape = JS_STRINGS)) < 0)
		return NULL;

	auto_json json_object *config = read_document(packed, config_path, err);
	if (config == NULL)
		return NULL;
	if (!runs_here(config)) {
		error_set(err, ABX_BAD_VALUE, "the image is for %.40s/%.40s, and this machine is linux/%s",
		    js_as_text(js_get(config, "os")), js_as_text(js_get(config, "architecture")), own_architecture());
		return NULL;
	}
	js_foreach (layer, layers) {
		auto_blob struct blob *blob = blob_open(packed, js_as_string(layer), err);

		if (blob == NULL || unpack(unpacking, blob_read, blob, err) < 0) {
			error_wrap(err, "layer %zu", layer_index + 1);
			return NULL;
		}
	}
	return take(&config);
}

static int
make_root(int dir, struct abx_error *err)
{
	int root = mkdirat(dir, STORE_ROOT, 0755) < 0 ? -1 : tree_open_beneath(dir, STORE_ROOT, O_RDONLY | O_DIRECTORY);

	return root < 0 ? error_file(err, "cannot make the template's root") : root;
}

/* Only once it is unpacked can a stream be told for an image.  Returns its config. */
static json_object *
unpack_image(int dir, struct unpacking *unpacking, struct abx_error *err)
{
	auto_fd int packed = take_fd(&unpacking->root);

	unpacking->is_layer = true;
	unpacking->size = 0;
	if (renameat(dir, STORE_ROOT, dir, PACKED) < 0) {
		error_file(err, "cannot set the image aside");
		return NULL;
	}

	auto_json json_object *config =
	    (unpacking->root = make_root(dir, err)) < 0 ? NULL : apply_layers(packed, unpacking, err);
	tree_remove(dir, PACKED);
	return take(&config);
}

/* What a container's runtime supplies. */
static int
furnish(int root, const char *workdir, struct abx_error *err)
{
	auto_fd int etc = unpack_make_folder(root, "etc");
	auto_fd int start = is_set(workdir) ? unpack_make_folder(root, workdir) : -1;

	if (is_set(workdir) && start < 0)
		return error_errno(err, ABX_BAD_VALUE, "cannot make the image's working directory %.200s", workdir);
	if (etc < 0 || draft_write(etc, "hosts", 0644, SANDBOX_HOSTS) < 0)
		return error_errno(err, ABX_BAD_VALUE, "cannot write the image's /etc/hosts");
	mkdirat(root, "tmp", 01777);
	mkdirat(root, "dev", 0755);
	mkdirat(root, "proc", 0755);
	return 0;
}

static json_object *
describe(json_object *config, int64_t size)
{
	json_object *envs = js_object();

	js_foreach (entry, js_get(config, "Env")) {
		auto_free char *name = xstrdup(js_as_string(entry));
		char *value = name;

		strsep(&value, "=");
		if (is_set(name) && value != NULL)
			js_set(envs, JS_STR(name, value));
	}
	return js_object(JS_INT("size", size), JS_OWN("envs", envs),
	    JS_STR("user", js_as_string(js_get(config, "User"))),
	    JS_STR("workdir", js_as_string(js_get(config, "WorkingDir"))));
}

static json_object *
import(int dir, struct unpacking *unpacking, tar_source_fn *source, struct abx_error *err)
{
	auto_json json_object *config = NULL;

	if ((unpacking->root = make_root(dir, err)) < 0 || unpack(unpacking, source, NULL, err) < 0)
		return NULL;

	int root = unpacking->root;
	bool is_system = has_entry(root, "bin") || has_entry(root, "usr") || has_entry(root, "etc");
	if (!is_system && !has_entry(root, "manifest.json") && !has_entry(root, "oci-layout")) {
		error_set(
		    err, ABX_BAD_VALUE, "it is no image, and no root file system: its top has no bin, usr or etc");
		error_suggest(err, "Pack a root file system from inside: tar -C FOLDER -cf FILE .");
		return NULL;
	}
	if (!is_system && (config = unpack_image(dir, unpacking, err)) == NULL)
		return NULL;

	auto_json json_object *description = describe(js_get(config, "config"), unpacking->size);
	return furnish(unpacking->root, js_as_string(js_get(description, "workdir")), err) < 0 ? NULL
											       : take(&description);
}

json_object *
image_import(int dir, tar_source_fn *source, bool keeps_owners, struct abx_error *err)
{
	struct unpacking unpacking = { .root = -1, .keeps_owners = keeps_owners };
	json_object *description = import(dir, &unpacking, source, err);

	close_at(&unpacking.root);
	return description;
}

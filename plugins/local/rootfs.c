#include "plugins/local/rootfs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "epp/tree.h"

#define SHM_MAX_MB 256

/* Where /usr is merged, all but the first are symlinks into it. */
static const char *const system_folders[] = { "usr", "bin", "sbin", "lib", "lib32", "lib64" };

/* What programs in /usr need of /etc.  Nothing here names the host or is a usual place for credentials. */
static const char *const etc_patterns[] = {
	"alternatives",
	"ld.so.cache",
	"ld.so.conf",
	"ld.so.conf.d",
	"localtime",
	"os-release",
	"debian_version",
	"protocols",
	"services",
	"mime.types",
	"inputrc",
	"fonts",
	"groff",
	"manpath.config",
	"vim",
	"python3.*",
	"java-*",
	"perl",
	"php",
	"R",
	"texmf",
	"ImageMagick-*",
	"ca-certificates",
	"crypto-policies",
};
static const char *const etc_paths[] = {
	"etc/ssl/certs",
	"etc/ssl/cert.pem",
	"etc/ssl/openssl.cnf",
	"etc/pki/ca-trust",
	"etc/pki/tls/certs",
	"etc/pki/tls/cert.pem",
	"etc/pki/tls/openssl.cnf",
	"etc/maven/m2.conf",
	"etc/maven/logging",
	"etc/matplotlibrc",
};

static const struct {
	const char *path;
	mode_t mode;
} own_folders[] = {
	{ "etc", 0755 },
	{ "tmp", 01777 },
	{ "var", 0755 },
	{ "var/tmp", 01777 },
	{ "home", 0755 },
	{ &SANDBOX_HOME[1], 0755 },
	{ "root", 0755 },
};

static const struct {
	const char *path, *text;
} own_files[] = {
	{ "etc/passwd",
	    "root:x:0:0:root:/root:/bin/bash\n" SANDBOX_USER ":x:1000:1000::" SANDBOX_HOME ":/bin/bash\n"
	    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n" },
	{ "etc/group", "root:x:0:\n" SANDBOX_USER ":x:1000:\nnogroup:x:65534:\n" },
	{ "etc/hosts", SANDBOX_HOSTS },
};

static const char *const devices[] = { "dev/null", "dev/zero", "dev/full", "dev/random", "dev/urandom", "dev/tty" };

static const struct {
	const char *path, *target;
} device_links[] = {
	{ "dev/fd", "/proc/self/fd" },
	{ "dev/stdin", "/proc/self/fd/0" },
	{ "dev/stdout", "/proc/self/fd/1" },
	{ "dev/stderr", "/proc/self/fd/2" },
	{ "dev/ptmx", "pts/ptmx" },
};

static int
failed(const char *what, const char *path, struct abx_error *err)
{
	return error_errno(err, ABX_CREATION, "cannot %s /%s in the sandbox", what, path);
}

static int
bind_with(const char *source, const char *path, uint64_t attributes, struct abx_error *err)
{
	struct mount_attr change = { .attr_set = attributes };

	if (mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    mount_setattr(AT_FDCWD, path, AT_RECURSIVE, &change, sizeof(change)) < 0)
		return failed("mount", path, err);
	return 0;
}

static int
make_node(const char *path, mode_t type)
{
	return type == S_IFDIR ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0);
}

/*
 * The host's root is still this process's, so a symlink from a layer would lead there.  Whatever is not what it should
 * be is replaced, which changes only the sandbox's own copy.
 */
static int
ensure_node(const char *path, mode_t type)
{
	struct stat st;

	if (make_node(path, type) == 0)
		return 0;
	if (errno != EEXIST || lstat(path, &st) < 0)
		return -1;
	return (st.st_mode & S_IFMT) == type ? 0 : tree_remove(AT_FDCWD, path) < 0 ? -1 : make_node(path, type);
}

static int
ensure_parents(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
		auto_free char *parent = xcheck(strndup(path, slash - path));

		if (ensure_node(parent, S_IFDIR) < 0)
			return -1;
	}
	return 0;
}

static int
make_mount_point(const char *path, bool is_folder)
{
	return ensure_parents(path) < 0 ? -1 : ensure_node(path, is_folder ? S_IFDIR : S_IFREG);
}

static int
bind_read_only(const char *source, const char *path, bool is_folder, struct abx_error *err)
{
	if (make_mount_point(path, is_folder) < 0)
		return failed("make", path, err);
	return bind_with(source, path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, err);
}

/* Show the host's /path at the same place, if there is one. */
static int
mirror(const char *path, struct abx_error *err)
{
	auto_free char *source = xformat("/%s", path);
	char target[PATH_MAX];
	struct stat st;
	ssize_t len;

	if (lstat(source, &st) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : failed("copy", path, err);
	if (!S_ISLNK(st.st_mode))
		return bind_read_only(source, path, S_ISDIR(st.st_mode), err);
	if ((len = readlink(source, target, sizeof(target) - 1)) < 0)
		return failed("copy", path, err);
	target[len] = '\0';
	/* A checkpoint has it already, or what its sandbox put there instead. */
	return ensure_parents(path) < 0 || (symlink(target, path) < 0 && errno != EEXIST) ? failed("make", path, err)
											  : 0;
}

static int
mirror_all(const char *const *paths, size_t count, struct abx_error *err)
{
	for (size_t i = 0; i < count; i++)
		if (mirror(paths[i], err) < 0)
			return -1;
	return 0;
}

static int
mirror_etc(struct abx_error *err)
{
	auto_dir DIR *etc = opendir("/etc");

	for (struct dirent *entry; etc != NULL && (errno = 0, entry = readdir_real(etc)) != NULL;) {
		for (size_t i = 0; i < countof(etc_patterns); i++) {
			if (etc_patterns[i][0] != entry->d_name[0] || fnmatch(etc_patterns[i], entry->d_name, 0) != 0)
				continue;

			auto_free char *path = xformat("etc/%s", entry->d_name);
			if (mirror(path, err) < 0)
				return -1;
		}
	}
	return errno != 0 ? failed("copy", "etc", err) : mirror_all(etc_paths, countof(etc_paths), err);
}

static int
make_skeleton(struct abx_error *err)
{
	for (size_t i = 0; i < countof(own_folders); i++)
		if (mkdir(own_folders[i].path, own_folders[i].mode) < 0)
			return failed("make", own_folders[i].path, err);
	for (size_t i = 0; i < countof(own_files); i++)
		if (write_file_at(AT_FDCWD, own_files[i].path, O_CREAT | O_EXCL, 0644, own_files[i].text) < 0)
			return failed("write", own_files[i].path, err);
	return 0;
}

static int
mount_dev(const struct spec *spec, struct abx_error *err)
{
	/* Its files count as memory, and no process can be killed to free them. */
	size_t size_mb = spec->memory_mb > 0 ? min_size(SHM_MAX_MB, spec->memory_mb / 4) : SHM_MAX_MB;
	auto_free char *options = xformat("mode=755,size=%zum,nr_inodes=%zu", size_mb, 256 * size_mb);

	/* One tmpfs serves as /dev and /dev/shm. */
	if (ensure_node("dev", S_IFDIR) < 0 || mount("tmpfs", "dev", "tmpfs", MS_NOSUID, options) < 0 ||
	    mkdir("dev/shm", 01777) < 0 || mkdir("dev/pts", 0755) < 0 ||
	    mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=256") <
		0)
		return failed("mount", "dev", err);
	for (size_t i = 0; i < countof(devices); i++) {
		auto_free char *source = xformat("/%s", devices[i]);

		if (make_node(devices[i], S_IFREG) < 0)
			return failed("make", devices[i], err);
		/* A device on a read-only mount can be written, but its node cannot be changed. */
		if (bind_with(source, devices[i], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < countof(device_links); i++)
		if (symlink(device_links[i].target, device_links[i].path) < 0)
			return failed("make", device_links[i].path, err);
	return 0;
}

static int
mount_proc(struct abx_error *err)
{
	if (ensure_node("proc", S_IFDIR) < 0 ||
	    mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return failed("mount", "proc", err);
	/* Keys know no namespaces: this lists those of the host user. */
	if (mount("dev/null", "proc/keys", NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
		return failed("mask", "proc/keys", err);
	return 0;
}

static int
hide_private_folders(const struct spec *spec, struct abx_error *err)
{
	js_foreach (item, spec->hidden) {
		const char *path = js_as_string(item) + 1;

		/* What the sandbox's user cannot get to is hidden already. */
		if (has_prefix(path, "usr/") && mount("tmpfs", path, "tmpfs", MS_RDONLY, "size=4k,mode=555") < 0 &&
		    errno != ENOENT && errno != EACCES)
			return failed("mask", path, err);
	}
	return 0;
}

/* pivot_root needs a mount.  The path to the folder may be closed to the sandbox's user, so this names none. */
static int
mount_root(const struct overlay *overlay, struct abx_error *err)
{
	struct mount_attr change = { .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };

	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return failed("mount", "", err);

	auto_fd int root = overlay->count > 0 ? overlay_mount(overlay, err)
					      : open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (root < 0 && overlay->count > 0)
		return -1;
	if (root < 0 || mount_setattr(root, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0 ||
	    move_mount(root, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0)
		return failed("mount", "", err);
	return 0;
}

/* A layer's own names other servers.  The keeper fills this one, and may be unable to make files here itself. */
static int
blank_resolv_conf(struct abx_error *err)
{
	auto_fd int etc = tree_open_in_root(AT_FDCWD, "etc", O_PATH | O_DIRECTORY);

	if (etc < 0 || (tree_remove(etc, "resolv.conf") < 0 && errno != ENOENT) ||
	    mknodat(etc, "resolv.conf", S_IFREG | 0644, 0) < 0)
		return failed("make", "etc/resolv.conf", err);
	return 0;
}

static int
mirror_host(const struct spec *spec, struct abx_error *err)
{
	if ((spec->delta == NULL && make_skeleton(err) < 0) ||
	    mirror_all(system_folders, countof(system_folders), err) < 0)
		return -1;
	return hide_private_folders(spec, err) < 0 ? -1 : mirror_etc(err);
}

int
rootfs_enter(
    const struct spec *spec, const struct cgroups *cgroups, const struct overlay *overlay, struct abx_error *err)
{
	umask(0);
	if (mount_root(overlay, err) < 0 || (spec->image == NULL && mirror_host(spec, err) < 0) ||
	    (overlay->count > 0 && blank_resolv_conf(err) < 0) || mount_dev(spec, err) < 0 || mount_proc(err) < 0)
		return -1;
	for (size_t i = 0; i < cgroups->count; i++)
		if (bind_read_only(cgroups->items[i].path, cgroups->items[i].inside, true, err) < 0)
			return -1;
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return failed("enter", "", err);
	return 0;
}

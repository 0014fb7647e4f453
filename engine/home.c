#include "engine/home.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "epp/text.h"
#include "epp/tree.h"

#define SWEEP_PERIOD_MS (INT64_C(3600) * 1000)

static char *home, *libexec;

static char *
find_libexec(void)
{
	auto_free char *own = program_folder();

	for (const char *const *step = (const char *const[]){ ".", "../libexec/abx", NULL }; *step != NULL; step++) {
		auto_free char *folder = xformat("%s/%s", own, *step);
		auto_free char *engine = xformat("%s/abx-engine", folder);

		if (access(engine, F_OK) == 0)
			return xcheck(realpath(folder, NULL));
	}
	return xstrdup(PKGLIBEXECDIR);
}

int
home_init(struct abx_error *err)
{
	const char *chosen = getenv("ABX_HOME"), *user_home = getenv("HOME");

	if (!is_set(chosen) && !is_set(user_home)) {
		const struct passwd *user = getpwuid(getuid());

		if (user == NULL)
			return error_set(err, ABX_CONFIG, "neither HOME nor ABX_HOME is set");
		user_home = user->pw_dir;
	}

	auto_free char *path = is_set(chosen) ? xstrdup(chosen) : xformat("%s/.abx", user_home);
	free_at(&home);
	if (tree_make(AT_FDCWD, path, 0700) < 0 || (home = realpath(path, NULL)) == NULL) {
		error_errno(err, ABX_CONFIG, "cannot make the abx home %s", path);
		return error_suggest(err, "Set ABX_HOME to a folder that you may write to.");
	}
	if (!utf8_valid(home, strlen(home)))
		return error_set(err, ABX_CONFIG, "the path of the abx home, %s, is not UTF-8", home);
	return 0;
}

char *
home_path(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	auto_free char *relative = xvformat(format, args);
	va_end(args);
	return xformat("%s/%s", home, relative);
}

const char *
home_libexec(void)
{
	if (libexec == NULL)
		libexec = find_libexec();
	return libexec;
}

void
home_sweep(const char *folder, int64_t kept_s, int64_t *next_ms)
{
	struct stat st;

	if (monotonic_ms() < *next_ms)
		return;
	*next_ms = monotonic_ms() + SWEEP_PERIOD_MS;

	auto_dir DIR *dir = opendir(folder);
	for (struct dirent *entry; dir != NULL && (entry = readdir_real(dir)) != NULL;)
		if (fstatat(dirfd(dir), entry->d_name, &st, 0) == 0 && wall_ms() / 1000 - st.st_mtime > kept_s)
			unlinkat(dirfd(dir), entry->d_name, 0);
}

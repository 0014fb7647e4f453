#include "cli/path.h"

char *
path_name(const char *path)
{
	size_t end = strlen(path), start;

	while (end > 0 && path[end - 1] == '/')
		end--;
	for (start = end; start > 0 && path[start - 1] != '/';)
		start--;
	return xcheck(strndup(path + start, end - start));
}

char *
path_within(const char *folder, const char *remote)
{
	if (!is_set(folder) || remote[0] == '/')
		return xstrdup(remote);
	return xformat("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", remote);
}

bool
path_is_stdout(const char *path)
{
	return streq(path, "-") || streq(path, "/dev/stdout");
}

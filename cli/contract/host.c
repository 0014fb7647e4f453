#include "cli/contract/host.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>

#include "cli/contract/check.h"
#include "cli/contract/rig.h"

static char *
read_proc(json_object *pid, const char *file, size_t *ret_len)
{
	auto_free char *path = xformat("/proc/%s/%s", js_as_string(pid), file);

	return read_file_at(AT_FDCWD, path, 4 * MIB, ret_len);
}

/* 0 for a process that has gone. */
static long
status_number(json_object *pid, const char *line_start)
{
	auto_free char *status = read_proc(pid, "status", NULL);
	const char *line = status != NULL ? strstr(status, line_start) : NULL;

	return line != NULL ? strtol(line + strlen(line_start), NULL, 10) : 0;
}

json_object *
host_all(void)
{
	json_object *pids = trial_keep(js_array());
	auto_strv struct strv names = { 0 };

	CHECK(strv_list_folder(&names, AT_FDCWD, "/proc") == 0, "cannot list /proc: %s", strerror(errno));
	for (size_t i = 0; i < names.count; i++)
		if (isdigit((unsigned char)names.items[i][0]))
			js_append(pids, js_string(names.items[i]));
	return pids;
}

static json_object *
below_engine(bool at_any_depth)
{
	json_object *all = host_all(), *parents = trial_keep(js_object()), *found = trial_keep(js_array());
	const char *parent = trial_format("%d", rig_engine());

	CHECK(!streq(parent, "0"), "the engine does not answer");
	js_foreach (pid, all)
		js_set(parents, JS_INT(js_as_string(pid), status_number(pid, "\nPPid:")));
	for (size_t next = 0; trial_open() && parent != NULL; next++) {
		js_foreach_member (process, parents)
			if (streq(js_as_text(process.value), parent))
				js_append(found, js_string(process.key));
		parent = at_any_depth && next < js_count(found) ? js_as_string(js_at(found, next)) : NULL;
	}
	return found;
}

json_object *
host_providers(void)
{
	return below_engine(false);
}

json_object *
host_provider_trees(void)
{
	return below_engine(true);
}

bool
host_shows(json_object *pids, const char *file, const char *text)
{
	js_foreach (pid, pids) {
		size_t len;
		auto_free char *content = read_proc(pid, file, &len);

		if (content != NULL && memmem(content, len, text, strlen(text)) != NULL)
			return true;
	}
	return false;
}

/* A zombie has no memory. */
bool
host_any_alive(json_object *pids)
{
	return host_peak_memory(pids) > 0;
}

void
host_kill(json_object *pids)
{
	js_foreach (pid, pids)
		kill((pid_t)strtol(js_as_string(pid), NULL, 10), SIGKILL);
}

size_t
host_peak_memory(json_object *pids)
{
	size_t total = 0;

	js_foreach (pid, pids)
		total += status_number(pid, "\nVmHWM:") * KIB;
	return total;
}

void
host_reset_peak_memory(json_object *pids)
{
	js_foreach (pid, pids)
		write_file_at(AT_FDCWD, trial_format("/proc/%s/clear_refs", js_as_string(pid)), 0, 0, "5");
}

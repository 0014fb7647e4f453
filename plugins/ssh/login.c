#include "plugins/ssh/login.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "plugins/guest/outpost.h"
#include "plugins/ssh/programs.h"

#define SILENCE_S 45
#define CHATTER_MAX (64 * KIB)
#define MARK "abx-login "

/*
 * The script goes to sh on stdin, so no login shell has to parse it.  sh reads a whole { } before it runs any of it,
 * and nothing more is sent until the script asks, so neither sh nor head can read too far.  The size is checked each
 * time because a crash may have left a file short.
 */
static const char script_start[] = "set -e; umask 077; cd\n"
				   "echo \"" MARK "system $(uname -s)\"; echo \"" MARK "arch $(uname -m)\"\n"
				   "mkdir -p -- \"$folder\"; CDPATH= cd -- \"$folder\"\n"
				   "programs=$PWD/abx-programs-$digest; draft=$programs/.draft.$$\n"
				   "trap 'rm -f \"$draft\"' EXIT\n"
				   "has_size() { [ -f \"$1\" ] && [ $(wc -c <\"$1\") -eq $2 ]; }\n"
				   "need() {\n"
				   "	has_size \"$programs/$1\" $2 && return\n"
				   "	mkdir -p \"$programs\"; echo \"" MARK "send $1\"\n"
				   "	head -c $2 >\"$draft\"; has_size \"$draft\" $2\n"
				   "	chmod 755 \"$draft\"; mv -f \"$draft\" \"$programs/$1\"\n"
				   "}\n";

/* A sandbox's lock means nothing to another machine, which would take the sandbox for abandoned. */
static const char data_per_machine[] = "data=$PWD/machine-$(cat /etc/machine-id 2>/dev/null || uname -n)\n";

static const char script_end[] =
    "mkdir -p \"$data\"; umask 022\n"
    "\"$programs/" PROGRAMS_MAIN "\" </dev/null\n" /* fails here, and says why, if it cannot run */
    "echo " MARK "ready\n"
    "exec \"$programs/" PROGRAMS_MAIN "\" " OUTPOST_ARGUMENT " \"$data\" \"$config\"\n";

static void
add_variable(struct buf *script, const char *name, const char *value)
{
	buf_printf(script, "%s='", name);
	for (; *value != '\0'; value++)
		buf_add(script, *value == '\'' ? "'\\''" : value, *value == '\'' ? 4 : 1);
	buf_add_text(script, "'\n");
}

static void
write_script(struct buf *script, const struct login *login, const struct programs *programs)
{
	buf_add_text(script, "{\n");
	add_variable(script, "folder", login->folder);
	add_variable(script, "digest", programs->digest);
	add_variable(script, "config", login->config);
	buf_add_text(script, script_start);
	for (size_t i = 0; i < programs->names.count; i++)
		buf_printf(script, "need %s %zu\n", programs->names.items[i], programs->files[i].len);
	buf_printf(script, "%s%s}\n", login->folder_is_own ? "data=$PWD/data\n" : data_per_machine, script_end);
}

static int
explain(const struct login *login, struct openssh *ssh, struct abx_error *err)
{
	if (errno != EAGAIN)
		return openssh_explain(ssh, &login->to, err);
	error_set(err, ABX_CONNECTION, "ssh to %s was silent for %d s", login->to.host, SILENCE_S);
	return error_suggest(err, "Check that `ssh %s sh -c true` works, and that it asks nothing.", login->to.host);
}

/* The script's next message, past whatever a login script prints.  A byte at a time, to take none of the stream. */
static const char *
hear(const struct login *login, struct openssh *ssh, struct buf *line, struct abx_error *err)
{
	for (line->len = 0; line->len < CHATTER_MAX;) {
		errno = 0;
		if (buf_read(line, ssh->socket, 1) <= 0) {
			explain(login, ssh, err);
			return NULL;
		}

		const char *mark =
		    line->data[line->len - 1] == '\n' ? memmem(line->data, line->len, MARK, strlen(MARK)) : NULL;
		if (mark != NULL) {
			line->data[line->len - 1] = '\0';
			return mark + strlen(MARK);
		}
	}
	error_set(err, ABX_CONNECTION, "the login on %s prints over %zu KiB", login->to.host, CHATTER_MAX / KIB);
	return NULL;
}

static int
say(const struct login *login, struct openssh *ssh, const char *bytes, size_t len, struct abx_error *err)
{
	for (ssize_t sent; len > 0; bytes += sent, len -= sent)
		if ((sent = send(ssh->socket, bytes, len, MSG_NOSIGNAL)) < 0)
			return explain(login, ssh, err);
	return 0;
}

static int
converse(const struct login *login, struct openssh *ssh, const struct programs *programs, struct abx_error *err)
{
	auto_free char *what = xformat("the machine %s", login->to.host);
	auto_buf struct buf script = { 0 }, line = { 0 };

	write_script(&script, login, programs);

	int status = say(login, ssh, script.data, script.len, err), wanted;
	for (const char *heard; status == 0 && (heard = hear(login, ssh, &line, err)) != NULL;) {
		const char *word = strchr(heard, ' ') != NULL ? strchr(heard, ' ') + 1 : "";

		if (streq(heard, "ready"))
			return 0;
		if (has_prefix(heard, "system ") && !streq(word, "Linux"))
			status = error_set(err, ABX_UNSUPPORTED, "%s runs %.40s, and sandboxes need Linux", what, word);
		else if (has_prefix(heard, "arch "))
			status = programs_check(programs, word, what, err);
		else if (has_prefix(heard, "send ") &&
		    (wanted = list_index((const char *const *)programs->names.items, word)) >= 0)
			status = say(login, ssh, programs->files[wanted].bytes, programs->files[wanted].len, err);
	}
	return -1;
}

static void
close_stream(struct stream *stream)
{
	openssh_stop(stream->state);
	free(stream->state);
}

int
login_open(const struct login *login, struct stream *stream, struct abx_error *err)
{
	auto_programs struct programs programs = { 0 };
	struct openssh *ssh = xalloc(sizeof(*ssh));
	struct timeval silence = { .tv_sec = SILENCE_S };

	*ssh = OPENSSH_NONE;
	stream->state = ssh;
	stream->close = close_stream;
	if (openssh_start(ssh, &login->to, "exec sh", err) < 0 || programs_load(&programs, login->programs, err) < 0)
		return -1;
	setsockopt(ssh->socket, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof(silence));
	setsockopt(ssh->socket, SOL_SOCKET, SO_SNDTIMEO, &silence, sizeof(silence));
	if (converse(login, ssh, &programs, err) < 0)
		return -1;
	stream->in = take_fd(&ssh->socket);
	stream->out = fcntl(stream->in, F_DUPFD_CLOEXEC, 0);
	return stream->out < 0 ? error_errno(err, ABX_PROVIDER, "cannot keep the link to %s", login->to.host) : 0;
}

int
login_read_path(json_object *config, const char *option, char **ret_path, struct abx_error *err)
{
	const char *path = js_as_string(js_get(config, option)), *home = getenv("HOME");

	if (!is_set(path))
		return 0;
	if (has_prefix(path, "~/") && is_set(home))
		*ret_path = xformat("%s%s", home, path + 1);
	else if (path[0] == '/')
		*ret_path = xstrdup(path);
	else
		return error_set(
		    err, ABX_CONFIG, "the option \"%s\" must be an absolute path, or start with ~/", option);
	return 0;
}

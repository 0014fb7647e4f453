#include "cli/hint.h"

#include "cli/output.h"
#include "engine/api/argv.h"
#include "engine/store/connection.h"

#define EXIT_NOT_FOUND 127

/* In the words of glibc, apt, curl and git, Node.js, and Go. */
static const char *const no_network_signs[] = { "Network is unreachable", "Temporary failure in name resolution",
	"Temporary failure resolving", " resolve host", "EAI_AGAIN", "dial tcp: lookup", NULL };
static const char *const no_file_signs[] = { "No such file", "not found", "Cannot find module", NULL };
static const char *const shell_words[] = { ".", "cd", "export", "set", "source", NULL };

static bool
said(struct job *job, const char *text)
{
	return memmem(buf_text(&job->last_errors), job->last_errors.len, text, strlen(text)) != NULL;
}

static bool
said_any(struct job *job, const char *const *signs)
{
	while (*signs != NULL && !said(job, *signs))
		signs++;
	return *signs != NULL;
}

static bool
network_is_closed(const struct connection *connection)
{
	struct settings settings = { 0 };
	struct abx_error ignored;
	bool closed = connection_settings(connection, &settings, &ignored) == 0 &&
	    streq(js_as_text(js_get(settings.config, "network")), "none");

	settings_release(&settings);
	return closed;
}

/* A word of the command that names a file here, and that the command missed there. */
static const char *
file_left_behind(struct job *job, json_object *argv)
{
	js_foreach (item, argv) {
		const char *word = js_as_string(item);

		if (word[0] != '/' && strspn(word, "./") < strlen(word) && said(job, word) && access(word, F_OK) == 0)
			return word;
	}
	return NULL;
}

void
hint_after(struct job *job, const struct invocation *inv, int status)
{
	if (status <= 0 || output.quiet)
		return;
	if (said_any(job, no_network_signs) && network_is_closed(job->connection))
		output_notice("a sandbox has no network unless it is made with --network internet");
	if (!said_any(job, no_file_signs))
		return;

	struct abx_error checked_before;
	char **words = inv->command_words.items;
	auto_json json_object *argv = words[1] == NULL ? argv_from_line(words[0], false, &checked_before)
						       : js_strings((const char *const *)words);
	bool is_empty_sandbox = inv->operands.count == 0 && !flag_given(inv, "upload");
	const char *file = is_empty_sandbox ? file_left_behind(job, argv) : NULL;
	auto_free char *program = xcheck(strndup(words[0], strcspn(words[0], " \t\n")));

	if (file != NULL)
		output_notice("a sandbox sees none of this folder's files, such as %s, without `--upload .`", file);
	else if (status != EXIT_NOT_FOUND || !said(job, "not found") || strchr(program, '/') != NULL)
		return;
	else if (said(job, program) && (list_index(shell_words, program) >= 0 || strchr(program, '=') != NULL))
		output_notice("no shell ran this command: use --cwd, --env, or sh -c '...'");
	else
		output_notice("a sandbox has only its template's programs: `abx provider prepare` adds more");
}

/* One commit's files, fetched without a checkout and without anything of the user's git set-up. */
#include <fcntl.h>

#include "cli/install/payload.h"
#include "cli/install/source.h"
#include "cli/program.h"
#include "epp/tree.h"

#define GIT_TIMEOUT_S 120

/* This outranks a repository's .gitattributes, so that `git archive` gives each blob as it is. */
#define RAW_ATTRIBUTES "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n"

struct repository {
	const char *url;
	const struct fetch *fetch;
	char *folder;
	struct program git; /* with what the last command said */
};

static void
repository_release(struct repository *repository)
{
	free(repository->folder);
	program_release(&repository->git);
}

static void
pass_variable(pipecmd *command, const char *ours, const char *theirs)
{
	if (is_set(getenv(ours)))
		pipecmd_setenv(command, theirs, getenv(ours));
}

static pipecmd *
git_command(const struct repository *repository, const char *const *args)
{
	pipecmd *command = pipecmd_new_args("git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c",
	    "http.followRedirects=false", "-c", "credential.helper=", "-c", "maintenance.auto=false", "-c",
	    "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30", NULL);

	for (; *args != NULL; args++)
		pipecmd_arg(command, *args);
	pipecmd_clearenv(command);
	pipecmd_setenv(command, "GIT_DIR", repository->folder);
	pipecmd_setenv(command, "GIT_TERMINAL_PROMPT", "0");
	pipecmd_setenv(
	    command, "GIT_ALLOW_PROTOCOL", repository->fetch->allow_insecure ? "https:ssh:http:git:file" : "https:ssh");
	pipecmd_setenv(command, "GIT_CONFIG_NOSYSTEM", "1");
	pipecmd_setenv(command, "GIT_CONFIG_GLOBAL", "/dev/null");
	pipecmd_setenv(command, "HOME", repository->fetch->scratch);
	pipecmd_setenv(command, "LC_ALL", "C");
	pass_variable(command, "PATH", "PATH");
	pass_variable(command, "SSL_CERT_FILE", "GIT_SSL_CAINFO");
	if (source_is_ssh(repository->url)) {
		pass_variable(command, "HOME", "HOME");
		pass_variable(command, "SSH_AUTH_SOCK", "SSH_AUTH_SOCK");
	}
	pipecmd_chdir(command, repository->fetch->scratch);
	return command;
}

/* -1 if git had to be stopped, 1 if it failed; both set err. */
static int
run_git(struct repository *repository, const char *const *args, struct abx_error *err)
{
	int status = program_run(&repository->git, git_command(repository, args), err);

	if (status < 0 && err->code == ABX_TOO_LARGE)
		return error_set(err, ABX_INSTALL, "it has more than %d files", PAYLOAD_FILES_MAX);
	if (status < 0)
		return error_recode(err, ABX_INSTALL, "git %s", args[0]);
	if (status > 0)
		error_set(err, ABX_INSTALL, "git %s failed: %s", args[0], buf_text(&repository->git.complaint));
	return status > 0;
}

#define git(repository, err, ...) run_git(repository, JS_CHOICES(__VA_ARGS__), err)

static int
fetch_commit(struct repository *repository, json_object *source, struct abx_error *err)
{
	const char *ref = source_text(source, "ref"), *url = repository->url;
	auto_free char *attributes = xformat("%s/info/attributes", repository->folder);

	if (!is_set(ref) || strchr("-+^", ref[0]) != NULL || strpbrk(ref, ":*") != NULL)
		return error_set(err, ABX_INSTALL, "\"%s\" is no branch, tag or commit", ref);
	if (git(repository, err, "init", "--bare", "--quiet", "--template=") != 0)
		return error_suggest(err, "Install git, or install the provider from a folder or an archive.");
	if (tree_make_parent(AT_FDCWD, attributes, 0700) < 0 ||
	    write_file_at(AT_FDCWD, attributes, O_CREAT, 0600, RAW_ATTRIBUTES) < 0)
		return error_errno(err, ABX_INSTALL, "cannot write %s", attributes);

	/* A plain web server cannot serve a shallow fetch. */
	int status = git(repository, err, "fetch", "--quiet", "--no-tags", "--depth=1", "--", url, ref);
	if (status > 0)
		status = git(repository, err, "fetch", "--quiet", "--no-tags", "--", url, ref);
	if (status > 0 && !source_is_pinned(source) && strlen(ref) >= 7 && ref[strspn(ref, "0123456789abcdef")] == '\0')
		return error_suggest(err, "A commit needs all 40 of its digits.");
	if (status > 0)
		return error_suggest(
		    err, "Check the repository and the ref. If you meant a folder, there is none here by that name.");
	if (status < 0 || git(repository, err, "rev-parse", "--verify", "FETCH_HEAD^{commit}") != 0)
		return -1;

	char *commit = buf_text(&repository->git.out);
	commit[strcspn(commit, "\n")] = '\0';
	if (source_is_pinned(source) && !streq(commit, ref))
		return error_set(err, ABX_INSTALL, "the server sent the commit %s instead", commit);
	js_set(source, JS_STR("commit", commit));
	return 0;
}

/* Rows of "MODE TYPE OID SIZE\tPATH".  An archive would hold a submodule as an empty folder. */
static int
check_listing(struct buf *listing, struct abx_error *err)
{
	struct payload_size size = { 0 };

	for (char *row = buf_text(listing); row < listing->data + listing->len; row += strlen(row) + 1) {
		const char *tab = strchrnul(row, '\t'), *blank = memrchr(row, ' ', tab - row);

		if (*tab != '\t' || blank == NULL)
			return error_set(err, ABX_INSTALL, "git listed %s", row);
		if (!has_prefix(row, "100"))
			return error_set(err, ABX_INSTALL, "%s is a symlink or a submodule", tab + 1);
		if (payload_count(&size, tab + 1, strtoull(blank, NULL, 10), err) < 0)
			return -1;
	}
	return 0;
}

char *
source_fetch_git(json_object *source, const struct fetch *fetch, struct abx_error *err)
{
	__attribute__((cleanup(repository_release))) struct repository repository = {
		.url = source_text(source, "url"),
		.fetch = fetch,
		.folder = xformat("%s/repository", fetch->scratch),
		.git = { .timeout_s = GIT_TIMEOUT_S, .file_limit = 2 * PAYLOAD_MAX },
	};
	auto_free char *tar = xformat("%s/commit.tar", fetch->scratch);

	if (source_check_url(repository.url, fetch, err) < 0)
		return NULL;
	if (fetch_commit(&repository, source, err) == 0) {
		auto_free char *tree = xformat("%s:%s", source_text(source, "commit"), source_text(source, "subdir"));
		int status = git(&repository, err, "ls-tree", "-r", "-z", "-l", tree);

		if (status > 0 && is_set(source_text(source, "subdir"))) {
			error_set(err, ABX_INSTALL, "the repository has no folder %s", source_text(source, "subdir"));
			error_suggest(err, "Name the folder that holds abx-provider.toml.");
		}
		if (status == 0 && check_listing(&repository.git.out, err) == 0 &&
		    git(&repository, err, "archive", "-o", tar, tree) == 0)
			return source_unpack(tar, fetch, err);
	}

	auto_free char *name = source_describe(source);
	error_wrap(err, "cannot fetch %s", name);
	return NULL;
}

#include "cli/install/source.h"

#include <regex.h>
#include <sys/stat.h>

#include "engine/store/catalog.h"
#include "epp/text.h"

#define GITHUB_URL "https://github.com"
#define REGISTRY_URL "https://registry.agent-sandbox.cn/providers/index.json"
#define CATALOG_REPOSITORY "alibaba-agent-sandbox/awesome-providers(\\.git)?/?$"
#define CATALOG_IDS JS_CHOICES("e2b", "cubesandbox", "alicloud-container", "opensandbox")
#define REGISTRY_PREFIX "registry:"
#define WORD "[a-z0-9_][a-z0-9_.-]*"
#define SCP_FORM "^" WORD "@" WORD ":/?[^/]"
#define TAR_SUFFIX "\\.(tgz|tar(\\.(gz|xz|bz2|zst))?)"

static bool
matches(const char *text, const char *pattern)
{
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
		abort();

	bool found = regexec(&regex, text, 0, NULL, 0) == 0;
	regfree(&regex);
	return found;
}

const char *
source_text(json_object *source, const char *key)
{
	const char *text = js_as_string(js_get(source, key));

	return text != NULL ? text : "";
}

bool
source_is(json_object *source, const char *type)
{
	return streq(source_text(source, "type"), type);
}

bool
source_is_remote(json_object *source)
{
	return list_index(JS_CHOICES("git", "archive", "catalog"), source_text(source, "type")) >= 0;
}

bool
source_is_pinned(json_object *source)
{
	const char *ref = source_text(source, "ref");

	return strlen(ref) == 40 && strspn(ref, "0123456789abcdef") == 40;
}

bool
source_is_ssh(const char *url)
{
	return matches(url, SCP_FORM "|^ssh://");
}

int
source_check_url(const char *url, const struct fetch *fetch, struct abx_error *err)
{
	if (matches(url, "^ssh://") ? matches(url, "^ssh://[^/]*:[^/]*@") : matches(url, "^[a-z+]+://[^/]*@")) {
		error_set(err, ABX_TRUST, "a URL with credentials in it is not accepted");
		return error_suggest(err, "Use an ssh agent, or fetch the provider yourself and install its folder.");
	}
	if (source_is_ssh(url) || matches(url, "^https://"))
		return 0;
	if (!matches(url, "^(http|git|file)://")) {
		error_set(err, ABX_TRUST, "the transport of %s is not accepted", url);
		return error_suggest(err, "Use https or ssh.");
	}
	if (fetch->allow_insecure)
		return 0;
	error_set(err, ABX_TRUST, "the transport of %s is insecure", url);
	return error_suggest(err, "Use https or ssh, or pass --allow-insecure-transport.");
}

/* Without the slashes at its ends. */
static char *
clean_subdir(const char *subdir, struct abx_error *err)
{
	auto_free char *clean = xstrdup(subdir != NULL ? subdir + strspn(subdir, "/") : "");

	for (size_t len = strlen(clean); len > 0 && clean[len - 1] == '/'; len--)
		clean[len - 1] = '\0';
	if (!matches(clean, "^-|\\\\|(^|/)\\.\\.(/|$)"))
		return take(&clean);
	error_set(err, ABX_INSTALL, "%s is not a folder inside the source", subdir);
	return NULL;
}

static json_object *
local_source(const char *path, const char *subdir, bool link, struct abx_error *err)
{
	auto_free char *inner = xformat("%s%s%s", path, is_set(subdir) ? "/" : "", subdir);
	auto_free char *real = realpath(inner, NULL);

	if (real == NULL)
		error_errno(err, ABX_INSTALL, "cannot install %s", inner);
	else if (!utf8_valid(real, strlen(real)))
		error_set(err, ABX_INSTALL, "the path %s is not UTF-8", real);
	else
		return js_object(JS_STR("type", link ? "link" : "local"), JS_STR("path", real));
	return NULL;
}

static json_object *
git_source(const char *url, const char *ref, const char *subdir)
{
	return js_object(JS_STR("type", "git"), JS_STR("url", url), JS_STR("ref", is_set(ref) ? ref : "HEAD"),
	    JS_STR("subdir", subdir));
}

static const char *
variable_or(const char *name, const char *fallback)
{
	return is_set(getenv(name)) ? getenv(name) : fallback;
}

/* End text at mark, which may be NULL, and give what followed it. */
static const char *
cut(char *mark, size_t mark_len)
{
	if (mark == NULL)
		return "";
	*mark = '\0';
	return mark + mark_len;
}

static int
choose(const char **chosen, const char *inside, const char *flag, struct abx_error *err)
{
	if (is_set(*chosen) && is_set(inside) && !streq(*chosen, inside))
		return error_set(err, ABX_INSTALL, "the source says %s, and %s says %s", inside, flag, *chosen);
	if (is_set(inside))
		*chosen = inside;
	return 0;
}

/* owner/repo[//dir][@ref] */
static json_object *
github_source(const char *text, const char *ref, const char *subdir, struct abx_error *err)
{
	auto_free char *repository = xstrdup(text);
	const char *own_ref = cut(strrchr(repository, '@'), 1);
	auto_free char *own_subdir = clean_subdir(cut(strstr(repository, "//"), 2), err);

	if (own_subdir == NULL || choose(&ref, own_ref, "--ref", err) < 0 ||
	    choose(&subdir, own_subdir, "--subdir", err) < 0)
		return NULL;

	auto_free char *url = xformat("%s/%s%s", variable_or("ABX_GITHUB_URL", GITHUB_URL), repository,
	    matches(repository, "\\.git$") ? "" : ".git");
	return git_source(url, ref, subdir);
}

static json_object *
registry_source(const char *id)
{
	const char *index = variable_or("ABX_PROVIDER_REGISTRY", REGISTRY_URL);
	auto_free char *path = realpath(index, NULL); /* an update may run in another directory */

	return js_object(JS_STR("type", "catalog"), JS_STR("id", id), JS_STR("registry", path != NULL ? path : index));
}

static json_object *
recognize(const char *text, const char *ref, const char *subdir, bool link, struct abx_error *err)
{
	auto_free char *path =
	    matches(text, "^~(/|$)") ? xformat("%s%s", variable_or("HOME", "~"), text + 1) : xstrdup(text);

	if (link || access(path, F_OK) == 0)
		return local_source(path, subdir, link, err);
	if (has_prefix(text, REGISTRY_PREFIX))
		return registry_source(text + strlen(REGISTRY_PREFIX));
	if (matches(text, "^https?://[^?#]*" TAR_SUFFIX "([?#]|$)"))
		return js_object(JS_STR("type", "archive"), JS_STR("url", text), JS_STR("subdir", subdir));
	if (matches(text, "^https?://[^?#]*(\\.zip([?#]|$)|\\.git@|/tree/)")) {
		error_set(err, ABX_INSTALL, "%s is neither a tar archive nor a repository's own URL", text);
		error_suggest(err, "Name a .tar.gz file, or the repository with --ref and --subdir.");
		return NULL;
	}
	if (matches(text, "^[a-z+]+:(//|:)|" SCP_FORM))
		return git_source(has_prefix(text, "git+") ? text + strlen("git+") : text, ref, subdir);
	if (matches(text, "^" WORD "/[a-z0-9_.-]+(//|@|$)"))
		return github_source(text, ref, subdir, err);
	error_errno(err, ABX_INSTALL, "cannot install %s", text);
	error_suggest(err, "Name a folder, a git URL, OWNER/REPO, an https archive, registry:ID or a built-in.");
	return NULL;
}

json_object *
source_parse(const char *text, const char *ref, const char *subdir, bool link, struct abx_error *err)
{
	auto_free char *clean = clean_subdir(subdir, err);
	auto_json json_object *source = clean != NULL ? recognize(text, ref, clean, link, err) : NULL;

	if (source == NULL)
		return NULL;
	if (ref != NULL && !source_is(source, "git"))
		error_set(err, ABX_INSTALL, "--ref applies to a git repository only");
	else if (is_set(clean) && source_is(source, "catalog"))
		error_set(err, ABX_INSTALL, "--subdir does not apply to the registry");
	else
		return take(&source);
	return NULL;
}

static bool
is_catalog_repository(const char *url)
{
	const char *github = variable_or("ABX_GITHUB_URL", GITHUB_URL);

	return matches(url, "^(https://|ssh://git@|git@)github\\.com[:/]" CATALOG_REPOSITORY) ||
	    (has_prefix(url, github) && matches(url + strlen(github), "^/" CATALOG_REPOSITORY));
}

const char *
source_builtin(json_object *source)
{
	const char *id = "";

	if (source_is(source, "git") && is_catalog_repository(source_text(source, "url")))
		id = source_text(source, "subdir");
	else if (source_is(source, "catalog") && streq(source_text(source, "registry"), REGISTRY_URL))
		id = source_text(source, "id");
	return list_index(CATALOG_IDS, id) >= 0 && manifest_is_builtin(id) ? id : NULL;
}

char *
source_describe(json_object *source)
{
	const char *subdir = source_text(source, "subdir"), *ref = source_text(source, "ref");

	if (!source_is_remote(source))
		return xstrdup(source_text(source, "path"));
	if (source_is(source, "catalog"))
		return xformat(REGISTRY_PREFIX "%s of %s", source_text(source, "id"), source_text(source, "registry"));
	return xformat(
	    "%s%s%s%s%s", source_text(source, "url"), is_set(subdir) ? "//" : "", subdir, is_set(ref) ? "@" : "", ref);
}

char *
source_fetch(json_object *source, const struct fetch *fetch, struct abx_error *err)
{
	const char *path = source_text(source, "path");
	struct stat st;

	if (source_is(source, "git"))
		return source_fetch_git(source, fetch, err);
	if (source_is(source, "catalog"))
		return source_fetch_registry(source, fetch, err);
	if (source_is(source, "archive"))
		return source_fetch_archive(source, source_text(source, "url"), NULL, fetch, err);
	if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return xstrdup(path);
	if (source_is(source, "local") && matches(path, TAR_SUFFIX "$"))
		return source_fetch_archive(source, path, NULL, fetch, err);
	error_set(err, ABX_INSTALL, "%s is not a folder", path);
	error_suggest(err, "Name the folder that holds abx-provider.toml.");
	return NULL;
}

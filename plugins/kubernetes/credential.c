#include "plugins/kubernetes/credential.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "epp/base64.h"
#include "epp/text.h"

#define PLUGIN_LIMIT_S 120 /* it may wait for a login in a browser */
#define PLUGIN_OUTPUT_MAX MIB
#define COMPLAINT_MAX 600
#define EXPIRY_MARGIN_MS 10000
#define EXTENSION_NAME "client.authentication.k8s.io/exec"

/* The last plugin's last answer.  The lock is held while a plugin runs, so that many calls cause one login. */
static struct {
	pthread_mutex_t lock;
	char *asked;
	struct credential credential;
	int64_t expires_ms;
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };

static json_object *
describe_cluster(json_object *cluster)
{
	json_object *described = js_object();
	auto_free char *authority = NULL;
	auto_buf struct buf encoded = { 0 };
	struct abx_error checked_before;

	for (const char *const *key = JS_CHOICES("server", "tls-server-name", "proxy-url"); *key != NULL; key++)
		js_set(described, JS_OPTIONAL(JS_REF(*key, js_get(cluster, *key))));
	if (kubeconfig_read_pem(cluster, "certificate-authority", &authority, &checked_before) == 0 &&
	    authority != NULL) {
		base64_add(&encoded, authority, strlen(authority));
		js_set(described, JS_STR("certificate-authority-data", buf_text(&encoded)));
	}
	js_foreach (extension, js_get(cluster, "extensions"))
		if (streq(js_as_text(js_get(extension, "name")), EXTENSION_NAME))
			js_set(described, JS_REF("config", js_get(extension, "extension")));
	return described;
}

static void
build_environment(struct strv *environment, json_object *plugin, json_object *request)
{
	auto_json json_object *own = js_object();

	js_foreach (variable, js_get(plugin, "env"))
		js_set(
		    own, JS_STR(js_as_text(js_get(variable, "name")), js_as_string(js_get(variable, "value")) ?: ""));
	js_set(own, JS_STR("KUBERNETES_EXEC_INFO", js_print(request, NULL)));
	js_foreach_member (variable, own)
		strv_push(environment, xformat("%s=%s", variable.key, js_as_string(variable.value)));
	for (char **entry = environ; *entry != NULL; entry++) {
		auto_free char *name = xcheck(strndup(*entry, strcspn(*entry, "=")));

		if (!js_has(own, name))
			strv_push(environment, xstrdup(*entry));
	}
}

/* The program's wait status, or -1 with errno set. */
static int
run(char *const *argv, char *const *environment, int out, int complaints)
{
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

	int failure = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	if ((errno = failure) != 0)
		return -1;

	auto_fd int ended = pidfd_open(pid, 0);
	bool late = poll(&(struct pollfd){ ended, POLLIN, 0 }, 1, PLUGIN_LIMIT_S * 1000) == 0;
	if (late)
		kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	errno = late ? ETIMEDOUT : errno;
	return late ? -1 : status;
}

static void
read_back(int fd, struct buf *text)
{
	lseek(fd, 0, SEEK_SET);
	buf_read(text, fd, PLUGIN_OUTPUT_MAX);
	buf_text(text);
}

static json_object *
ask_plugin(const struct kubeconfig *config, json_object *plugin, struct abx_error *err)
{
	const char *command, *version, *hint = NULL;
	json_object *args = NULL;
	bool wants_cluster = false;

	if (js_read_text(plugin, err, JS_FIELD("command", &command, .required = true),
		JS_FIELD("apiVersion", &version, .required = true), JS_FIELD("args", &args, .shape = JS_STRINGS),
		JS_FIELD("provideClusterInfo", &wants_cluster), JS_FIELD("installHint", &hint)) < 0)
		return NULL;

	auto_json json_object *request = js_object(JS_STR("apiVersion", version), JS_STR("kind", "ExecCredential"),
	    JS_OWN("spec",
		js_object(JS_BOOL("interactive", false),
		    JS_OPTIONAL(JS_OWN("cluster", wants_cluster ? describe_cluster(config->cluster) : NULL)))));
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv environment = { 0 };
	strv_push(&argv, xstrdup(command));
	js_foreach (arg, args)
		strv_push(&argv, xstrdup(js_as_string(arg)));
	build_environment(&environment, plugin, request);

	auto_fd int out = memfd_create("out", MFD_CLOEXEC), complaints = memfd_create("err", MFD_CLOEXEC);
	auto_buf struct buf text = { 0 };
	int status = out < 0 || complaints < 0 ? -1 : run(argv.items, environment.items, out, complaints);
	if (status < 0) {
		bool missing = errno == ENOENT;

		error_errno(err, ABX_CONFIG, "cannot run it");
		if (missing)
			error_suggest(err, "%s", hint ?: "Install it in the engine's PATH, or give its whole path.");
		return NULL;
	}
	read_back(status == 0 ? out : complaints, &text);
	if (status == 0)
		return js_parse(text.data, text.len, err);

	size_t len = min_size(text.len, COMPLAINT_MAX);
	auto_free char *complaint = text_printable(text.data + text.len - len, len);
	error_set(err, ABX_CONFIG, "it failed: %s", complaint);
	error_suggest(err, "It has no terminal here. Run `kubectl get pods` to log in, and try again.");
	return NULL;
}

static int
refill_cache(const struct kubeconfig *config, json_object *plugin, struct abx_error *err)
{
	auto_json json_object *answer = ask_plugin(config, plugin, err);
	const char *token = NULL, *certificate = NULL, *key = NULL, *expiry = "";

	if (answer == NULL ||
	    js_read(js_get(answer, "status"), err, JS_FIELD("token", &token),
		JS_FIELD("clientCertificateData", &certificate), JS_FIELD("clientKeyData", &key),
		JS_FIELD("expirationTimestamp", &expiry)) < 0)
		return -1;
	if (!is_set(token) && !(is_set(certificate) && is_set(key)))
		return error_set(err, ABX_CONFIG, "it gave neither a token nor a certificate with its key");
	credential_release(&cache.credential);
	cache.credential = (struct credential){ is_set(token) ? xstrdup(token) : NULL,
		is_set(certificate) ? xstrdup(certificate) : NULL, is_set(key) ? xstrdup(key) : NULL };
	if (!iso_time_parse(expiry, &cache.expires_ms))
		cache.expires_ms = INT64_MAX;
	return 0;
}

static int
get_from_plugin(
    const struct kubeconfig *config, json_object *plugin, struct credential *credential, struct abx_error *err)
{
	auto_free char *asked = xformat("%s %s", js_as_text(js_get(config->cluster, "server")), js_print(plugin, NULL));
	int status = 0;

	pthread_mutex_lock(&cache.lock);
	if (cache.asked == NULL || !streq(asked, cache.asked) || wall_ms() + EXPIRY_MARGIN_MS > cache.expires_ms) {
		free_at(&cache.asked);
		if ((status = refill_cache(config, plugin, err)) == 0)
			cache.asked = take(&asked);
	}
	if (status == 0)
		*credential = (struct credential){ xstrdup(cache.credential.token),
			xstrdup(cache.credential.certificate_pem), xstrdup(cache.credential.key_pem) };
	pthread_mutex_unlock(&cache.lock);
	if (status < 0)
		error_recode(
		    err, ABX_TOKEN_EXCHANGE, "the credential plugin %.200s", js_as_text(js_get(plugin, "command")));
	return status;
}

/* Ignoring one of these would act as someone other than whom the file means. */
static int
refuse_other_forms(json_object *user, struct abx_error *err)
{
	for (const char *const *key = JS_CHOICES("auth-provider", "password", "as"); *key != NULL; key++) {
		if (js_get(user, *key) != NULL && is_set(js_as_text(js_get(user, *key)))) {
			error_set(err, ABX_BAD_CREDENTIALS,
			    "the kubeconfig's user has \"%s\", which abx does not support", *key);
			return error_suggest(err, "Use a token, a client certificate or an exec plugin.");
		}
	}
	return 0;
}

int
credential_get(const struct kubeconfig *config, struct credential *credential, struct abx_error *err)
{
	json_object *plugin = NULL;
	const char *token = NULL, *token_file = NULL;

	if (js_read(config->user, err, JS_FIELD("token", &token), JS_FIELD("tokenFile", &token_file),
		JS_FIELD("exec", &plugin, .shape = JS_OBJECT)) < 0)
		return error_recode(err, ABX_CONFIG, "the kubeconfig's user");
	if (refuse_other_forms(config->user, err) < 0 ||
	    kubeconfig_read_pem(config->user, "client-certificate", &credential->certificate_pem, err) < 0 ||
	    kubeconfig_read_pem(config->user, "client-key", &credential->key_pem, err) < 0)
		return -1;
	if (is_set(token_file))
		return (credential->token = kubeconfig_read_text(token_file, err)) != NULL ? 0 : -1;
	if (is_set(token))
		credential->token = xstrdup(token);
	if (plugin == NULL || credential->token != NULL || credential->certificate_pem != NULL)
		return 0;
	credential_release(credential);
	return get_from_plugin(config, plugin, credential, err);
}

void
credential_release(struct credential *credential)
{
	free_at(&credential->token);
	free_at(&credential->certificate_pem);
	free_at(&credential->key_pem);
}

bool
credential_reject(const struct kubeconfig *config, const struct credential *credential)
{
	pthread_mutex_lock(&cache.lock);
	if (streq(credential->token ?: "", cache.credential.token ?: ""))
		free_at(&cache.asked);
	pthread_mutex_unlock(&cache.lock);
	return js_get(config->user, "exec") != NULL;
}

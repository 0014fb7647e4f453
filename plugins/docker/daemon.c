#include "plugins/docker/daemon.h"

#include <fcntl.h>
#include <pthread.h>

#include "epp/text.h"

#define DEFAULT_HOST "unix:///var/run/docker.sock"
#define API_OLDEST 40 /* as in 1.40 */
#define API_WANTED 44
#define PATIENCE_MS 300000

static const char *host;
static struct cloud unversioned = { "the Docker daemon", .proxy = "" }, versioned;
static pthread_mutex_t version_lock = PTHREAD_MUTEX_INITIALIZER;

static int
read_pem(const char *folder, const char *name, const char **ret_pem, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", folder, name);

	*ret_pem = read_file_at(AT_FDCWD, path, MIB, NULL);
	return *ret_pem == NULL ? error_errno(err, ABX_CONFIG, "cannot read %s", path) : 0;
}

/* As with the docker command, a folder of certificates counts only with DOCKER_TLS_VERIFY; the option needs no switch.
 */
static int
configure_tcp(const char *address, const char *certificates, struct abx_error *err)
{
	auto_free char *usual = xformat("%s/.docker", getenv("HOME") ?: "");

	if (!is_set(certificates) && is_set(getenv("DOCKER_TLS_VERIFY")))
		certificates = is_set(getenv("DOCKER_CERT_PATH")) ? getenv("DOCKER_CERT_PATH") : usual;
	unversioned.url =
	    xformat("%s://%.*s", is_set(certificates) ? "https" : "http", (int)strcspn(address, "/"), address);
	if (is_set(certificates) &&
	    (read_pem(certificates, "ca.pem", &unversioned.ca_pem, err) < 0 ||
		read_pem(certificates, "cert.pem", &unversioned.certificate_pem, err) < 0 ||
		read_pem(certificates, "key.pem", &unversioned.key_pem, err) < 0))
		return -1;
	return cloud_check_url("host", unversioned.url, err);
}

int
daemon_configure(json_object *config, struct abx_error *err)
{
	const char *given = NULL, *certificates = NULL;

	if (js_read(config, err, JS_FIELD("host", &given), JS_FIELD("certificates", &certificates)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	given = is_set(given) ? given : getenv("DOCKER_HOST");
	host = xstrdup(is_set(given) ? given : DEFAULT_HOST);
	if (has_prefix(host, "tcp://"))
		return configure_tcp(host + strlen("tcp://"), certificates, err);
	if (!has_prefix(host, "unix:///")) {
		error_set(
		    err, ABX_CONFIG, "the Docker host \"%.200s\" is neither unix:///PATH nor tcp://HOST:PORT", host);
		return error_suggest(err,
		    "Set the option host, or DOCKER_HOST. For a daemon behind ssh, forward its socket: "
		    "ssh -NL /tmp/docker.sock:/var/run/docker.sock HOST");
	}
	unversioned.url = "http://docker";
	unversioned.unix_socket = host + strlen("unix://");
	return 0;
}

static int
agree_on_version(struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	struct cloud_request ping = { "GET", "/_ping", .call = call, .repeat = CLOUD_ONCE, .reply = &reply };
	int64_t minor;

	if (cloud_send(&unversioned, &ping, err) < 0) {
		/* libcurl has the same words for a socket that is missing and for one that is not ours. */
		if (unversioned.unix_socket != NULL && access(unversioned.unix_socket, W_OK) < 0)
			error_errno(err, err->code, "cannot reach the Docker daemon");
		error_wrap(err, "%.200s", host);
		return error_suggest(err,
		    "Start Docker and check that you may use its socket, or set the option host. For Podman: "
		    "`systemctl --user start podman.socket` and host=unix://$XDG_RUNTIME_DIR/podman/podman.sock");
	}

	const char *version = cloud_header(&reply, "Api-Version") ?: "";
	if (!has_prefix(version, "1.") || !text_to_int(version + 2, &minor) || minor < API_OLDEST)
		return error_set(
		    err, ABX_VERSION, "%.200s does not speak the Docker Engine API 1.%d or later", host, API_OLDEST);
	versioned = unversioned;
	versioned.url = xformat("%s/v1.%d", unversioned.url, minor < API_WANTED ? (int)minor : API_WANTED);
	return 0;
}

const struct cloud *
daemon_reach(struct epp_call *call, struct abx_error *err)
{
	pthread_mutex_lock(&version_lock);
	bool known = versioned.url != NULL || agree_on_version(call, err) == 0;
	pthread_mutex_unlock(&version_lock);
	return known ? &versioned : NULL;
}

/* A daemon's 500 is its answer to most things that it will not do, so asking again would only take longer. */
static const struct cloud *
prepare(struct cloud_request *request, struct abx_error *err)
{
	request->silence_ms = request->silence_ms ?: PATIENCE_MS;
	request->repeat = streq(request->method, "GET") ? CLOUD_SAFE : CLOUD_ONCE;
	return daemon_reach(request->call, err);
}

json_object *
daemon_json(struct cloud_request request, struct abx_error *err)
{
	const struct cloud *daemon = prepare(&request, err);

	return daemon != NULL ? cloud_json(daemon, &request, err) : NULL;
}

int
daemon_send(struct cloud_request request, struct abx_error *err)
{
	const struct cloud *daemon = prepare(&request, err);

	return daemon != NULL ? cloud_send(daemon, &request, err) : -1;
}

json_object *
daemon_list(const char *path, const char *label, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *filters = js_object(JS_OWN("label", js_strings(JS_CHOICES(label))));

	return daemon_json(
	    (struct cloud_request){ "GET", path, .call = call,
		.query = CLOUD_PAIRS(CLOUD_PAIR("all", "1"), CLOUD_PAIR("filters", js_print(filters, NULL))) },
	    err);
}

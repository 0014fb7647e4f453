/*
 * libcurl cannot share live connections between threads, so whole handles are pooled instead.  The multi interface
 * lets a thread pull and push a body, and watch for cancellation meanwhile.
 */
#include "plugins/cloud/lane.h"

#include <pthread.h>

#define IDLE_LANES_MAX 64
#define POLL_MAX_MS 60000
#define RECEIVE_SIZE (128 * KIB)
/* Servers close idle connections, and a request that crosses such a close cannot be sent again. */
#define IDLE_CONNECTION_MAX_S 25L

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(lanes, lane) pool = TAILQ_HEAD_INITIALIZER(pool); /* the latest first */
static size_t pool_size;

static const char *ca_file, *ca_folder;

static const char *
first_variable(const char *const *names)
{
	while (*names != NULL && !is_set(getenv(*names)))
		names++;
	return *names != NULL ? getenv(*names) : NULL;
}

/* Before main, because neither call may race with a thread. */
__attribute__((constructor)) static void
start_libcurl(void)
{
	const char *proxy = first_variable(CLOUD_ARGS("http_proxy", "HTTP_PROXY"));

	/* libcurl reads this one name in lower case only. */
	if (proxy != NULL)
		setenv("http_proxy", proxy, 1);
	ca_file = first_variable(CLOUD_ARGS("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"));
	ca_folder = first_variable(CLOUD_ARGS("SSL_CERT_DIR"));
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		abort();
}

void
lane_discard(struct lane **slot)
{
	auto_free struct lane *lane = take(slot);

	if (lane == NULL)
		return;
	curl_multi_remove_handle(lane->multi, lane->easy);
	curl_easy_cleanup(lane->easy);
	curl_multi_cleanup(lane->multi);
	curl_slist_free_all(lane->dial);
	free(lane->host);
}

void
lane_release(struct lane **slot)
{
	if (*slot != NULL && (*slot)->done && (*slot)->result == CURLE_OK) {
		struct lane *lane = take(slot);

		curl_multi_remove_handle(lane->multi, lane->easy);
		curl_easy_reset(lane->easy);
		pthread_mutex_lock(&pool_lock);
		TAILQ_INSERT_HEAD(&pool, lane, entry);
		if (++pool_size > IDLE_LANES_MAX) {
			*slot = TAILQ_LAST(&pool, lanes);
			TAILQ_REMOVE(&pool, *slot, entry);
			pool_size--;
		}
		pthread_mutex_unlock(&pool_lock);
	}
	lane_discard(slot);
}

/* The host is only a hint: libcurl reuses a connection only if its route and its TLS settings match too. */
static struct lane *
find_or_make(const char *host)
{
	struct lane *lane;

	pthread_mutex_lock(&pool_lock);
	TAILQ_FOREACH (lane, &pool, entry) {
		if (streq(lane->host, host)) {
			TAILQ_REMOVE(&pool, lane, entry);
			pool_size--;
			break;
		}
	}
	pthread_mutex_unlock(&pool_lock);
	if (lane == NULL) {
		lane = xalloc(sizeof(*lane));
		lane->host = xstrdup(host);
		lane->multi = xcheck(curl_multi_init());
		lane->easy = xcheck(curl_easy_init());
	}
	return lane;
}

static void
set_pem(CURL *easy, CURLoption option, const char *pem)
{
	if (pem != NULL)
		curl_easy_setopt(easy, option, &((struct curl_blob){ (void *)pem, strlen(pem), CURL_BLOB_COPY }));
}

static void
set_trust(CURL *easy, const struct cloud *cloud)
{
	if (ca_file != NULL || ca_folder != NULL) {
		curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
		curl_easy_setopt(easy, CURLOPT_CAPATH, ca_folder);
		curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, ca_file);
		curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, ca_folder);
	}
	if (cloud->ca_pem != NULL) {
		curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
		curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
	}
	if (cloud->unverified) {
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
	}
	set_pem(easy, CURLOPT_CAINFO_BLOB, cloud->ca_pem);
	set_pem(easy, CURLOPT_SSLCERT_BLOB, cloud->certificate_pem);
	set_pem(easy, CURLOPT_SSLKEY_BLOB, cloud->key_pem);
}

static bool
is_loopback(const char *host)
{
	size_t len = strcspn(host, ":");

	return (len == strlen("localhost") && has_prefix(host, "localhost")) || has_prefix(host, "[::1]") ||
	    (has_prefix(host, "127.") && strspn(host, "0123456789.") == len);
}

static void
set_route(struct lane *lane, const struct cloud *cloud, const struct cloud_message *message)
{
	auto_free char *url = xformat("%s://%s%s%s%s", message->tls ? "https" : "http", message->host, message->path,
	    is_set(message->query) ? "?" : "", message->query);

	curl_easy_setopt(lane->easy, CURLOPT_URL, url);
	curl_easy_setopt(lane->easy, CURLOPT_DISALLOW_USERNAME_IN_URL, 1L);
	curl_easy_setopt(lane->easy, CURLOPT_UNIX_SOCKET_PATH, cloud->unix_socket);
	curl_easy_setopt(lane->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	/* A proxy's loopback is not ours. */
	if (cloud->proxy != NULL || cloud->unix_socket != NULL ||
	    is_loopback(cloud->connect_to != NULL ? cloud->connect_to : message->host))
		curl_easy_setopt(lane->easy, CURLOPT_PROXY, cloud->proxy != NULL ? cloud->proxy : "");
	if (cloud->connect_to != NULL) {
		auto_free char *rule = xformat("::%s", cloud->connect_to);

		lane->dial = xcheck(curl_slist_append(NULL, rule));
		curl_easy_setopt(lane->easy, CURLOPT_CONNECT_TO, lane->dial);
	}
}

struct lane *
lane_take(const struct cloud *cloud, const struct cloud_message *message)
{
	const struct cloud_request *request = message->request;
	struct lane *lane = find_or_make(message->host);
	CURL *easy = lane->easy;

	curl_slist_free_all(lane->dial);
	*lane = (struct lane){ .host = lane->host,
		.multi = lane->multi,
		.easy = easy,
		.peer = cloud->name,
		.cancel_fd = request->call != NULL ? request->call->cancel_fd : -1,
		.silence_ms = request->silence_ms != 0 ? request->silence_ms : CLOUD_SILENCE_MS };
	set_route(lane, cloud, message);
	set_trust(easy, cloud);
	/* A lane carries one transfer, so HTTP/2 would gain nothing, and it hides a hang-up from the server. */
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CLOUD_SILENCE_MS);
	curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, IDLE_CONNECTION_MAX_S);
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, lane->fault);
	curl_multi_add_handle(lane->multi, easy);
	return lane;
}

static int
await_activity(struct lane *lane, int64_t wait_ms, struct abx_error *err)
{
	struct curl_waitfd cancel = { .fd = lane->cancel_fd, .events = CURL_WAIT_POLLIN };
	int64_t start = monotonic_ms();
	int active = 0;

	if (lane->silence_ms != CLOUD_FOREVER && lane->quiet_ms >= lane->silence_ms)
		return error_set(err, ABX_PROVIDER_TIMEOUT, "%s has been silent for %g s", lane->peer,
		    (double)lane->silence_ms / 1000);
	if (lane->silence_ms != CLOUD_FOREVER)
		wait_ms = (int64_t)min_size(wait_ms, lane->silence_ms - lane->quiet_ms);

	CURLMcode code =
	    curl_multi_poll(lane->multi, &cancel, cancel.fd >= 0, (int)min_size(wait_ms, POLL_MAX_MS), &active);
	if (code != CURLM_OK)
		return error_set(err, ABX_PROVIDER, "libcurl: %s", curl_multi_strerror(code));
	if (cancel.revents != 0)
		return error_set(err, ABX_PROVIDER, "cancelled");
	lane->quiet_ms = active > 0 ? 0 : lane->quiet_ms + monotonic_ms() - start;
	return 0;
}

int
lane_drive(struct lane *lane, bool (*reached)(void *), void *arg, int64_t deadline_ms, struct abx_error *err)
{
	for (bool first = true; !lane->done && (reached == NULL || !reached(arg)); first = false) {
		int64_t left_ms = deadline_ms - monotonic_ms();
		int count;

		if (!first && left_ms <= 0)
			return 0;
		if (!first && await_activity(lane, left_ms, err) < 0)
			return -1;

		CURLMcode code = curl_multi_perform(lane->multi, &count);
		const CURLMsg *outcome = curl_multi_info_read(lane->multi, &count);
		if (code != CURLM_OK)
			return error_set(err, ABX_PROVIDER, "libcurl: %s", curl_multi_strerror(code));
		if (outcome != NULL) {
			lane->done = true;
			lane->result = outcome->data.result;
		}
	}
	lane->quiet_ms = 0;
	return 1;
}

int
lane_error(const struct lane *lane, bool sent, struct abx_error *err)
{
	const char *cause = is_set(lane->fault) ? lane->fault : curl_easy_strerror(lane->result);

	if (sent) {
		error_set(err, ABX_CONNECTION, "the connection to %s broke: %s", lane->peer,
		    lane->result == CURLE_ABORTED_BY_CALLBACK ? "it closed without an answer" : cause);
		return error_suggest(err, "The request may have taken effect: check before you repeat it.");
	}
	error_set(err, ABX_NETWORK, "cannot reach %s: %s", lane->peer, cause);
	if (lane->result == CURLE_PEER_FAILED_VERIFICATION)
		error_suggest(err, "If a private authority signed its certificate, name its bundle in SSL_CERT_FILE.");
	return -1;
}

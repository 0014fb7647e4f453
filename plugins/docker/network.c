#include "plugins/docker/network.h"

#include <pthread.h>

#include "epp/text.h"
#include "plugins/docker/exec.h"
#include "plugins/guest/fence.h"
#include "plugins/guest/uplink.h"

#define ADDRESSES_KEPT_MS 10000

static char *reach, *allow;

int
network_configure(json_object *config, struct abx_error *err)
{
	auto_ranges struct ranges allowed = { 0 };
	const char *network = "none", *list = "";

	if (js_read(config, err,
		JS_FIELD("network", &network, .choices = JS_CHOICES("none", "internet", "unrestricted")),
		JS_FIELD("allow", &list)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (ranges_parse_allowed(&allowed, list, err) < 0)
		return -1;
	reach = xstrdup(network);
	allow = xstrdup(allowed.count > 0 ? list : "");
	return 0;
}

static bool
is_cut_off(void)
{
	return streq(reach, "none") && !is_set(allow);
}

static bool
needs_fence(void)
{
	return !is_cut_off() && !streq(reach, "unrestricted");
}

const char *
network_mode(void)
{
	return is_cut_off() ? "none" : "default";
}

const char *
network_mode_for_build(struct abx_error *err)
{
	if (!needs_fence())
		return network_mode();
	error_set(err, ABX_UNSUPPORTED, "a Docker daemon cannot keep a build to some addresses only");
	error_suggest(err, "Build with --opt network=unrestricted, or use a set-up script.");
	return NULL;
}

/* Takes what one of fence.h's programs has said, and returns what follows the mark of success. */
static char *
outcome(char *taken, struct abx_error *err)
{
	auto_free char *said = taken;

	if (said == NULL)
		return NULL;
	if (has_prefix(said, FENCE_DONE) && strchr(said, '\n') != NULL)
		return xformat("%.*s", (int)(strcspn(said, "\n") - strlen(FENCE_DONE)), said + strlen(FENCE_DONE));

	auto_free char *cause = text_printable(said, strlen(said));
	error_set(err, ABX_UNSUPPORTED, "%.500s", cause);
	error_suggest(err, "Use the network \"none\" or \"unrestricted\", without \"allow\".");
	return NULL;
}

/* This machine's count too: a rootless daemon, or one in a virtual machine, does not see them. */
static char *
find_host_addresses(const char *image, struct abx_error *err)
{
	auto_json json_object *on_host = js_object(JS_STR("NetworkMode", "host"), JS_STR("UsernsMode", "host"));
	auto_free char *theirs = outcome(exec_errand(image, JS_CHOICES("addresses"), on_host, err), err);
	auto_free char *ours = theirs != NULL ? uplink_public_addresses(err) : NULL;

	return ours != NULL ? xformat("%s,%s", theirs, ours) : NULL;
}

/* Asking takes a container, so creates that come together share the answer. */
static char *
host_addresses(const char *image, struct abx_error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int64_t found_ms;
	static char *known;

	pthread_mutex_lock(&lock);
	if (known == NULL || monotonic_ms() - found_ms > ADDRESSES_KEPT_MS) {
		free(known);
		known = find_host_addresses(image, err);
		found_ms = monotonic_ms();
	}

	char *copy = xstrdup(known);
	pthread_mutex_unlock(&lock);
	return copy;
}

int
network_fence(const char *container, const char *image, struct abx_error *err)
{
	if (!needs_fence())
		return 0;

	auto_free char *mode = xformat("container:%s", container);
	auto_json json_object *beside =
	    js_object(JS_STR("NetworkMode", mode), JS_OWN("CapAdd", js_strings(JS_CHOICES("NET_ADMIN"))));
	auto_free char *closed = streq(reach, "internet") ? host_addresses(image, err) : xstrdup("");
	auto_free char *done = closed != NULL
	    ? outcome(exec_errand(image, JS_CHOICES("fence", reach, allow, closed), beside, err), err)
	    : NULL;
	return done != NULL ? 0 : error_wrap(err, "cannot limit the sandbox's network");
}

#include "plugins/local/creator.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "epp/base64.h"
#include "epp/tree.h"
#include "plugins/guest/link.h"
#include "plugins/local/filter.h"
#include "plugins/local/firewall.h"
#include "plugins/local/sibling.h"
#include "plugins/local/spares.h"
#include "plugins/local/spec.h"
#include "plugins/local/store.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_MAX_PROCESSES 1024
#define DEFAULT_UID_BASE 0x70000000 /* above the ranges of /etc/subuid and of systemd's containers */
#define MEMORY_MIN_MB 8
#define METADATA_MAX (64 * KIB)

/* Constant once configured. */
static struct {
	const struct state *state;
	char *data_dir, *storage, *guest, *filter;
	char *reach, *allow; /* reach is NULL if a sandbox gets no network */
	struct strv hidden;
	int64_t uid_base, max_processes;
} settings = { .uid_base = DEFAULT_UID_BASE, .max_processes = DEFAULT_MAX_PROCESSES };

/* The kernel's own files show who the host's root is; uid 0 may be just the root of a container. */
static bool
is_host_root(void)
{
	struct stat st;

	return geteuid() == 0 && (stat("/proc/sys", &st) < 0 || st.st_uid == 0);
}

static void
hide(const char *path)
{
	char *real = path != NULL ? realpath(path, NULL) : NULL;

	if (real != NULL)
		strv_push(&settings.hidden, real);
}

static void
hide_private_folders(void)
{
	auto_free char *abx_home = xformat("%s/../../..", settings.data_dir);
	auto_free char *marker = xformat("%s/providers", abx_home);
	const char *home = getenv("HOME");
	struct stat st;

	hide(access(marker, F_OK) == 0 ? abx_home : settings.data_dir);
	hide(settings.storage);
	/* Some system accounts have /usr/sbin or the like as their home. */
	if (home != NULL && stat(home, &st) == 0 && st.st_uid == geteuid())
		hide(home);
}

static int
configure_network(json_object *config, struct abx_error *err)
{
	auto_ranges struct ranges allowed = { 0 };
	const char *reach = "none", *allow = NULL;

	if (js_read(config, err, JS_FIELD("network", &reach, .choices = REACH_NAMES), JS_FIELD("allow", &allow)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (ranges_parse_allowed(&allowed, allow, err) < 0)
		return -1;
	settings.reach = allowed.count > 0 || !streq(reach, "none") ? xstrdup(reach) : NULL;
	settings.allow = xstrdup(allow);
	return 0;
}

int
creator_configure(json_object *config, const char *data_dir, const struct state *state, struct abx_error *err)
{
	auto_free char *folder = program_folder();
	auto_buf struct buf filter = { 0 };
	struct buf encoded = { 0 };
	const char *storage = NULL;

	if (js_read_text(config, err, JS_FIELD("storage", &storage),
		JS_FIELD("max_processes", &settings.max_processes, .min = 4, .max = 4194304),
		JS_FIELD("uid_base", &settings.uid_base, .min = 1, .max = INT32_MAX - IDS_COUNT)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (is_set(storage) && storage[0] != '/')
		return error_set(err, ABX_CONFIG, "the option \"storage\" must be an absolute path");
	if (is_set(storage) && tree_make(AT_FDCWD, storage, 0700) < 0)
		return error_errno(err, ABX_CONFIG, "cannot make the \"storage\" folder %s", storage);
	if (configure_network(config, err) < 0 || filter_compile(&filter, err) < 0)
		return -1;

	base64_add(&encoded, filter.data, filter.len);
	settings.filter = buf_take(&encoded);
	settings.state = state;
	settings.data_dir = xstrdup(data_dir);
	settings.storage = is_set(storage) ? xstrdup(storage) : NULL;
	settings.guest = xformat("%s/abx-guest", folder);
	if (!is_host_root())
		settings.uid_base = 0;
	hide_private_folders();
	signal(SIGCHLD, SIG_IGN); /* nobody waits for a keeper */
	return 0;
}

const char *
creator_data_dir(void)
{
	return settings.data_dir;
}

json_object *
creator_ids(void)
{
	return ids_to_json(
	    &(struct ids){ settings.uid_base > 0 ? IDS_NONE : SANDBOX_UID, settings.uid_base, settings.uid_base });
}

/* Start a keeper and tell it to build.  Returns the link's descriptor. */
static int
order_sandbox(json_object *origin, struct abx_error *err)
{
	auto_json json_object *params = js_object(JS_STR("data_dir", settings.data_dir),
	    JS_STR("guest", settings.guest), JS_STR("storage", settings.storage),
	    JS_OWN("hidden", js_strings((const char *const *)settings.hidden.items)), JS_STR("filter", settings.filter),
	    JS_OWN("origin", js_copy(origin)));
	auto_link struct link link = LINK_NONE;

	js_remove(js_get(params, "origin"), "envs"); /* a spare is for anyone */
	if (state_renew(settings.state, settings.data_dir, err) < 0)
		return -1;
	if (settings.storage != NULL && tree_make(AT_FDCWD, settings.storage, 0700) < 0)
		return error_errno(err, ABX_CREATION, "cannot make the \"storage\" folder %s", settings.storage);
	if ((link.fd = sibling_start(SIBLING_KEEPER)) < 0)
		return error_errno(err, ABX_CREATION, "cannot start abx-keeper");
	return link_send_request(&link, "build", params, err) < 0 ? -1 : take_fd(&link.fd);
}

static json_object *
user(const char *name, int64_t id, const char *home)
{
	return js_object(JS_STR("name", name), JS_INT("id", id), JS_STR("home", home));
}

static void
add_base_users(json_object *params, bool has_root)
{
	json_object *users = js_array();

	js_append(users, user(SANDBOX_USER, SANDBOX_UID, SANDBOX_HOME));
	if (has_root)
		js_append(users, user("root", 0, "/root"));
	js_set(params, JS_OWN("users", users),
	    JS_STR("no_such_user",
		has_root ? "A local sandbox has the users \"" SANDBOX_USER "\" and \"root\"."
			 : "Leave \"user\" out: without root on the host, a local sandbox has only \"" SANDBOX_USER
			   "\", who owns all its files."));
}

static int
configure_guest(const char *id, json_object *origin, int cancel_fd, struct abx_error *err)
{
	auto_free char *socket = xformat("%s/" STATE_GUEST_SOCKET, id);
	auto_link struct link link = { .fd = link_connect(settings.state->sandboxes, socket), .cancel_fd = cancel_fd };
	json_object *envs = js_object(JS_STR("PATH", DEFAULT_PATH), JS_STR("LANG", "C.UTF-8"));
	auto_json json_object *params = js_object(JS_OWN("envs", envs), JS_INT("max_processes", settings.max_processes),
	    JS_BOOL("limits_memory", js_get(origin, "memory") != NULL), JS_REF("user", js_get(origin, "user")),
	    JS_REF("users", js_get(origin, "users")), JS_REF("workdir", js_get(origin, "workdir")),
	    JS_STR("no_such_user",
		"The template was imported without a range of ids, so it has only its default user. "
		"Run `abx doctor`, then import it again."));

	if (link.fd < 0)
		return error_errno(err, ABX_CREATION, "the new sandbox has ended already");
	if (js_get(origin, "image") == NULL)
		add_base_users(params, js_as_number(js_get(js_get(origin, "ids"), "own")) == IDS_NONE);
	js_set_all(envs, js_get(origin, "envs"));

	auto_json json_object *result = link_call(&link, "configure", params, err);
	return result == NULL ? error_recode(err, ABX_CREATION, "the new sandbox did not start") : 0;
}

/* It is part of the claim, so a spare costs no pasta and holds no stale view of the host. */
static json_object *
network_order(const char *reach)
{
	if (reach == NULL)
		return NULL;

	/* An ordinary user's PATH often lacks the folder of nft. */
	const char *own_path = getenv("PATH");
	auto_free char *path = xformat("%s:" DEFAULT_PATH, is_set(own_path) ? own_path : DEFAULT_PATH);
	return js_object(JS_STR("reach", reach), JS_STR("allow", settings.allow), JS_STR("path", path));
}

/* Takes fd.  If this fails, closing the link makes the keeper clean up. */
static int
claim(int fd, json_object *origin, const char *reach, struct epp_call *call, struct abx_error *err)
{
	auto_link struct link keeper = { .fd = fd, .cancel_fd = call->cancel_fd };
	auto_json json_object *built = link_receive_answer(&keeper, err);
	auto_json json_object *params = js_object(JS_REF("origin", origin), JS_OWN("network", network_order(reach)),
	    JS_REF("timeout", js_get(call->params, "timeout")), JS_REF("metadata", js_get(call->params, "metadata")));

	if (built == NULL || configure_guest(js_as_text(js_get(built, "sandbox_id")), origin, call->cancel_fd, err) < 0)
		return -1;
	keeper.cancel_fd = -1; /* once sent, a claim takes effect, so its answer must be heard */
	return (call->result = link_call(&keeper, "claim", params, err)) != NULL ? 0 : -1;
}

static int
check_request(json_object *params, struct abx_error *err)
{
	const char *template, *checkpoint, *gpu = NULL;
	int64_t timeout, cpu, memory, disk = 0;
	json_object *metadata = NULL, *envs;

	if (js_read(params, err, JS_FIELD("template", &template), JS_FIELD("checkpoint", &checkpoint),
		JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("cpu", &cpu, .min = 1, .max = 8192),
		JS_FIELD("memory", &memory, .min = MEMORY_MIN_MB, .max = INT32_MAX), JS_FIELD("disk", &disk),
		JS_FIELD("gpu", &gpu)) < 0)
		return -1;
	if (disk != 0 || is_set(gpu)) {
		error_set(err, ABX_UNSUPPORTED, "the provider local cannot honour \"%s\"", disk != 0 ? "disk" : "gpu");
		return error_suggest(err,
		    disk != 0
			? "Leave it out. To bound disk use, point the option \"storage\" at a file system of that size."
			: "Leave it out, or use a provider that has GPUs.");
	}
	if (strlen(js_print(metadata, NULL)) > METADATA_MAX)
		return error_set(err, ABX_BAD_VALUE, "\"metadata\" is over the limit of %zu KiB", METADATA_MAX / KIB);
	return 0;
}

const char *
creator_reach(void)
{
	return settings.reach;
}

/* What the request starts from, with its own wishes on top.  The layer, if there is one, stays locked. */
static json_object *
find_origin(json_object *params, struct layer *layer, struct abx_error *err)
{
	const char *template = js_as_string(js_get(params, "template")),
		   *checkpoint = js_as_string(js_get(params, "checkpoint"));
	bool is_base = template == NULL || streq(template, "base");

	if ((checkpoint != NULL || !is_base) &&
	    store_open(settings.data_dir, checkpoint != NULL ? STORE_CHECKPOINTS : STORE_TEMPLATES,
		checkpoint != NULL ? checkpoint : template, layer, err) < 0)
		return NULL;

	json_object *origin = layer->record != NULL
	    ? js_copy(layer->record)
	    : js_object(JS_STR("template", "base"), JS_OWN("ids", creator_ids()));
	js_set(origin, JS_OWN("envs", js_copy(js_get(origin, "envs"))),
	    JS_STR("delta", checkpoint != NULL ? layer->id : NULL),
	    JS_OPTIONAL(JS_STR("template", is_base ? NULL : template)),
	    JS_OPTIONAL(JS_REF("cpu", js_get(params, "cpu"))), JS_OPTIONAL(JS_REF("memory", js_get(params, "memory"))));
	js_set_all(js_get(origin, "envs"), js_get(params, "envs"));
	return origin;
}

static int
build_and_claim(json_object *origin, const char *reach, struct epp_call *call, struct abx_error *err)
{
	int fd = order_sandbox(origin, err);

	return fd < 0 ? -1 : claim(fd, origin, reach, call, err);
}

int
creator_try(struct epp_call *call, const char *reach, struct abx_error *err)
{
	auto_layer struct layer layer = LAYER_NONE;
	auto_json json_object *origin = find_origin(call->params, &layer, err);

	return origin == NULL ? -1 : build_and_claim(origin, reach, call, err);
}

int
creator_create(struct epp_call *call, struct abx_error *err)
{
	auto_layer struct layer layer = LAYER_NONE;
	auto_json json_object *origin =
	    check_request(call->params, err) < 0 ? NULL : find_origin(call->params, &layer, err);

	if (origin == NULL)
		return -1;

	/* Limits are part of how a sandbox is built.  A spare that has failed says nothing of how a new one will do. */
	bool limited = js_get(origin, "cpu") != NULL || js_get(origin, "memory") != NULL;
	int fd = limited ? -1 : spares_take(layer.id);
	if ((fd < 0 || claim(fd, origin, settings.reach, call, err) < 0) &&
	    build_and_claim(origin, settings.reach, call, err) < 0)
		return -1;
	epp_answer(call);
	if (!limited)
		spares_refill(layer.id, order_sandbox, origin);
	return 0;
}

#include "plugins/hetzner/create.h"

#include <fcntl.h>

#include "plugins/hetzner/folder.h"
#include "plugins/hetzner/plan.h"
#include "plugins/hetzner/server.h"
#include "plugins/hetzner/shell.h"
#include "plugins/hetzner/snapshot.h"
#include "plugins/ssh/openssh.h"

#define HOST_KEY "host_key"
#define ACTION_LIMIT_MS 600000
#define CREATE_ALLOWED_MS 1800000 /* the manifest's call_timeout_ms, after which the engine cancels the call */

struct creation {
	struct epp_call *call;
	json_object *image;
	const char *id, *name, *path;
	int dir;
};

static json_object *
post(const struct creation *creation, const char *kind, json_object *consumed, struct abx_error *err)
{
	auto_json json_object *body = consumed;

	js_set(body, JS_STR("name", creation->name), JS_OWN("labels", server_labels(wall_ms() + CREATE_ALLOWED_MS)));
	return api_change(
	    &(struct cloud_request){ "POST", "/{}", CLOUD_ARGS(kind), .json = body, .call = creation->call },
	    ACTION_LIMIT_MS, err);
}

static json_object *
list_of(json_object *consumed)
{
	json_object *list = js_array();

	js_append(list, consumed);
	return list;
}

/* Read a file that ssh-keygen has made, and remove it. */
static char *
take_file(const struct creation *creation, const char *name, struct abx_error *err)
{
	char *text = read_file_at(creation->dir, name, 4 * KIB, NULL);

	if (text == NULL)
		error_errno(err, ABX_CREATION, "cannot read %s/%s", creation->path, name);
	unlinkat(creation->dir, name, 0);
	return text;
}

/* With a key of the project, Hetzner sets no root password, and mails none. */
static int
add_key(const struct creation *creation, struct abx_error *err)
{
	auto_free char *key =
	    openssh_make_key(creation->path, FOLDER_KEY, err) < 0 ? NULL : take_file(creation, FOLDER_KEY ".pub", err);

	if (key == NULL)
		return -1;
	key[strcspn(key, "\n")] = '\0';

	auto_json json_object *added = post(creation, "ssh_keys", js_object(JS_STR("public_key", key)), err);
	return added != NULL ? 0 : -1;
}

static json_object *
add_firewall(const struct creation *creation, struct abx_error *err)
{
	json_object *rule = js_object(JS_STR("direction", "in"), JS_STR("protocol", "tcp"), JS_STR("port", "22"),
	    JS_OWN("source_ips", js_strings((const char *const *)plan_options.ssh_sources.items)));

	return post(creation, "firewalls", js_object(JS_OWN("rules", list_of(rule))), err);
}

/* JSON is YAML too.  The server is given its host key, so that even the first login is checked. */
static char *
cloud_config(const char *private_key, const char *public_key)
{
	auto_json json_object *config = js_object(
	    JS_OWN("ssh_keys", js_object(JS_STR("ed25519_private", private_key), JS_STR("ed25519_public", public_key))),
	    JS_BOOL("ssh_pwauth", false), JS_BOOL("disable_root", false),
	    JS_OWN("chpasswd", js_object(JS_BOOL("expire", false))),
	    JS_OPTIONAL(
		JS_OWN("packages", plan_options.has_network ? js_strings(JS_CHOICES("passt", "nftables")) : NULL)));

	return xformat("#cloud-config\n%s\n", js_print(config, NULL));
}

static json_object *
add_server(const struct creation *creation, json_object *firewall, struct abx_error *err)
{
	if (openssh_make_key(creation->path, HOST_KEY, err) < 0)
		return NULL;

	auto_free char *private_key = take_file(creation, HOST_KEY, err);
	auto_free char *public_key = take_file(creation, HOST_KEY ".pub", err);
	if (private_key == NULL || public_key == NULL)
		return NULL;

	auto_free char *user_data = cloud_config(private_key, public_key);
	auto_json json_object *added = post(creation, "servers",
	    js_object(JS_STR("server_type", plan_options.server_type), JS_STR("location", plan_options.location),
		JS_STR("image", cloud_text(creation->image, "id")), JS_STR("user_data", user_data),
		JS_OWN("ssh_keys", list_of(js_string(creation->name))),
		JS_OWN("firewalls", list_of(js_object(JS_REF("firewall", cloud_member(firewall, "firewall.id")))))),
	    err);
	if (added == NULL ||
	    folder_write_login(creation->dir, cloud_text(added, "server.public_net.ipv4.ip"), public_key, err) < 0)
		return NULL;
	return js_ref(js_get(added, "server"));
}

/* sshd listens a while after the server runs, and the packages come later still.  If they fail, local will say so. */
static int
await_login(const struct creation *creation, struct abx_error *err)
{
	const char *command = plan_options.has_network ? "cloud-init status --wait; true" : "true";
	struct cloud_poll poll = { "the server's sshd", plan_options.boot_timeout_s * 1000, 100,
		.call = creation->call };
	struct abx_error waited;

	while (shell_run(creation->id, command, creation->call->cancel_fd, err) < 0) {
		if (err->code != ABX_CONNECTION && err->code != ABX_AUTHENTICATION)
			return -1;
		if (cloud_poll_pause(&poll, &waited) < 0) {
			error_recode(err, ABX_CREATION, "%s", waited.msg);
			return error_suggest(err,
			    "Check the options \"ssh_sources\" and \"boot_timeout\", and that port 22 is open from "
			    "here.");
		}
	}
	return 0;
}

static json_object *
create_on_server(const struct creation *creation, struct abx_error *err)
{
	struct epp_call *call = creation->call;
	auto_json json_object *params = js_copy(call->params);
	const char *inner_ref =
	    js_get(params, "checkpoint") != NULL ? cloud_text(creation->image, "description") : NULL;

	js_set(params, JS_STR("template", "base"), JS_OPTIONAL(JS_STR("checkpoint", inner_ref)));

	json_object *record = remote_call(creation->id, "sandbox.create", NULL, params, call->cancel_fd, err);
	if (record != NULL && inner_ref != NULL)
		snapshot_release(creation->id, inner_ref);
	return record;
}

/* The note comes last: until it is there, a sweep takes all this for a create that was cut short. */
static int
build(const struct creation *creation, struct abx_error *err)
{
	struct epp_call *call = creation->call;
	auto_json json_object *firewall = add_key(creation, err) < 0 ? NULL : add_firewall(creation, err);
	auto_json json_object *server = firewall != NULL ? add_server(creation, firewall, err) : NULL;
	auto_json json_object *record =
	    server == NULL || await_login(creation, err) < 0 ? NULL : create_on_server(creation, err);
	int64_t timeout = EPP_LIFETIME_DEFAULT_S;

	if (record == NULL ||
	    js_read(call->params, err, JS_FIELD("timeout", &timeout, .max = EPP_LIFETIME_MAX_S)) < 0 ||
	    server_set_expiry(server, wall_ms() + timeout * 1000, call, err) < 0)
		return -1;
	call->result = js_copy(record);
	js_set(call->result, JS_STR("sandbox_id", creation->id), JS_STR("region", plan_options.location),
	    JS_OPTIONAL(JS_REF("template", js_get(call->params, "template"))));
	return folder_write_note(creation->id, cloud_text(record, "sandbox_id"), call->result, err);
}

static void
undo(const char *id, struct abx_error *err)
{
	struct abx_error failure;

	if (server_destroy(id, &failure) >= 0)
		folder_remove(id);
	else
		error_suggest(err, "Its parts may still be billed (%.300s). Run `abx prune`.", failure.msg);
}

int
create_sandbox(struct epp_call *call, struct abx_error *err)
{
	char id[FOLDER_ID_LENGTH + 1];
	auto_json json_object *image = plan_image(call, err);
	auto_fd int dir = image != NULL ? folder_create(id, err) : -1;

	if (dir < 0)
		return -1;

	auto_free char *name = xformat(API_NAME_PREFIX "%s", id), *path = folder_path(id);
	if (build(&(struct creation){ call, image, id, name, path, dir }, err) == 0)
		return 0;
	undo(id, err);
	return -1;
}

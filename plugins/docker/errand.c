#include "plugins/docker/errand.h"

#include "plugins/docker/sandbox.h"
#include "plugins/docker/volume.h"

int
errand_create(
    struct errand *errand, const char *image, const char *const *args, json_object *host_config, struct abx_error *err)
{
	char secret[STATE_ID_LENGTH + 1];

	/* An image that knew the place could cover the volume with a program of its own. */
	random_name(secret, sizeof(secret));
	errand->folder = xformat(VOLUME_FOLDER "-%s", secret);

	auto_free char *program = xformat("%s/" VOLUME_PROGRAM, errand->folder);
	json_object *host = js_copy(host_config);
	js_set(host, JS_OWN("CapDrop", js_strings(JS_CHOICES("ALL"))),
	    JS_OWN("Mounts", volume_mounts(errand->folder, !errand->writes_volume)));

	auto_json json_object *wish =
	    js_object(JS_STR("Image", image), JS_STR("User", "0:0"), JS_STR("WorkingDir", "/"),
		JS_OWN("Entrypoint", js_strings(JS_CHOICES(program))), JS_OWN("Cmd", js_strings(args)),
		JS_OWN("Healthcheck", js_object(JS_OWN("Test", js_strings(JS_CHOICES("NONE"))))),
		JS_OWN("Labels", js_object(JS_STR(LABEL_OWNER, state_owner()), JS_STR(LABEL_ERRAND, args[0]))),
		JS_OWN("HostConfig", host));
	auto_json json_object *made =
	    daemon_json((struct cloud_request){ "POST", "/containers/create", .json = wish }, err);
	if (made == NULL)
		return -1;
	errand->id = xstrdup(js_as_text(js_get(made, "Id")));
	return 0;
}

void
errand_remove(struct errand *errand)
{
	struct abx_error left_for_prune;

	if (errand->id != NULL)
		sandbox_remove_container(errand->id, &left_for_prune);
	free_at(&errand->id);
	free_at(&errand->folder);
}

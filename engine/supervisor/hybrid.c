#include "engine/supervisor/hybrid.h"

#include "engine/home.h"

static struct plugin *
find_client(struct abx_error *err)
{
	static struct plugin client = { .trust = "builtin", .references = 1 };

	if (client.root == NULL)
		client.root = xformat("%s/hosts/hybrid", home_libexec());
	if (client.manifest == NULL && (client.manifest = manifest_load(client.root, err)) == NULL)
		return NULL;
	return &client;
}

struct child *
hybrid_child(struct hybrid *hybrid, json_object *secrets, struct abx_error *err)
{
	struct launch *launch = &hybrid->launch;

	if (hybrid->child != NULL)
		return hybrid->child;
	if ((launch->plugin = find_client(err)) == NULL)
		return NULL;
	launch->settings.environment = connection_environment(hybrid->environment, launch->plugin);
	launch->settings.secrets = js_ref(secrets);
	return hybrid->child = child_new(launch);
}

void
hybrid_release(struct hybrid *hybrid)
{
	child_release(&hybrid->child);
	settings_release(&hybrid->launch.settings);
	js_release(&hybrid->environment);
}

static const char *
text_of(json_object *object, const char *key)
{
	const char *text = js_as_string(js_get(object, key));

	return is_set(text) ? text : NULL;
}

/* "url" is the older name.  Without a token beside it, it is only a link for people. */
void
hybrid_note(json_object **envd, json_object *record, json_object *secrets)
{
	const char *token = text_of(record, "envd_access_token");
	const char *url = text_of(record, "envd_url") ?: token != NULL ? text_of(record, "url") : NULL;

	if (url == NULL || has_prefix(url, "epp://"))
		return;
	/* Many servers tell the token only once. */
	if (token == NULL && *envd != NULL && streq(text_of(*envd, "url"), url))
		return;
	hybrid_forget(envd, secrets);
	*envd = js_object(JS_STR("url", url), JS_OPTIONAL(JS_STR("token", token)));
	if (token != NULL)
		js_append(secrets, js_ref(js_get(*envd, "token")));
}

void
hybrid_forget(json_object **envd, json_object *secrets)
{
	if (js_has(*envd, "token"))
		js_remove_item(secrets, js_get(*envd, "token"));
	js_release(envd);
}

bool
hybrid_untouched(const struct abx_error *err)
{
	return err->code == ABX_NETWORK || err->code == ABX_AUTHENTICATION;
}

bool
hybrid_unreached(const struct abx_error *err)
{
	return hybrid_untouched(err) || err->code == ABX_CONNECTION || err->code == ABX_PROVIDER;
}

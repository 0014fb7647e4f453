#include "plugins/guest/setup.h"

#include <grp.h>

#include "epp/text.h"

struct setup setup;

static json_object *configuration, *users;
static const char *no_such_user = "";

int
setup_configure(struct job *job, struct abx_error *err)
{
	if (configuration != NULL)
		return error_set(err, ABX_PROTOCOL, "the guest is already configured");
	configuration = js_ref(job->params);
	return js_read(configuration, err, JS_FIELD("users", &users, .required = true, .shape = JS_ARRAY),
	    JS_FIELD("no_such_user", &no_such_user), JS_FIELD("envs", &setup.envs, .shape = JS_ENVIRONMENT),
	    JS_FIELD("limits_memory", &setup.limits_memory),
	    JS_FIELD("max_processes", &setup.max_processes, .max = INT32_MAX));
}

int
setup_find_user(const char *name, struct user *ret_user, struct abx_error *err)
{
	int64_t number;

	js_foreach (user, users) {
		if (js_read(user, err, JS_FIELD("name", &ret_user->name, .required = true),
			JS_FIELD("home", &ret_user->home, .required = true),
			JS_FIELD("id", &ret_user->id, .required = true, .max = INT32_MAX)) < 0)
			return -1;
		if (!is_set(name) || streq(name, ret_user->name) ||
		    (text_to_int(name, &number) && number == ret_user->id))
			return 0;
	}
	error_set(
	    err, ABX_UNSUPPORTED, "the user \"%.80s\" cannot be mapped in this sandbox", is_set(name) ? name : "");
	return error_suggest(err, "%s", no_such_user);
}

int
setup_become(const struct user *user, struct abx_error *err)
{
	uid_t id = (uid_t)user->id;

	if (id != getuid() && (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0))
		return error_errno(err, ABX_EXECUTION, "cannot become the user %s", user->name);
	return 0;
}

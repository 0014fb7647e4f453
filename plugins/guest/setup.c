#include "plugins/guest/setup.h"

#include <grp.h>
#include <limits.h>
#include <stdio.h>

#include "epp/text.h"

struct setup setup;

static json_object *configuration, *users;
static const char *no_such_user = "";
static struct user default_user;

static int
find_listed(const char *wanted, struct user *ret_user, struct abx_error *err)
{
	const char *name, *home;
	int64_t id, number;

	js_foreach (user, users) {
		if (js_read(user, err, JS_FIELD("name", &name, .required = true),
			JS_FIELD("home", &home, .required = true),
			JS_FIELD("id", &id, .required = true, .max = INT32_MAX)) < 0)
			return -1;
		if (!is_set(wanted) || streq(wanted, name) || (text_to_int(wanted, &number) && number == id)) {
			*ret_user = (struct user){ .uid = id, .gid = id };
			snprintf(ret_user->name, sizeof(ret_user->name), "%s", name);
			snprintf(ret_user->home, sizeof(ret_user->home), "%s", home);
			return 0;
		}
	}
	error_set(
	    err, ABX_UNSUPPORTED, "the user \"%.80s\" cannot be mapped in this sandbox", is_set(wanted) ? wanted : "");
	return error_suggest(err, "%s", no_such_user);
}

static int
find_in_image(const char *wanted, struct user *ret_user, struct abx_error *err)
{
	auto_free char *own = xformat("%u:%u", getuid(), getgid());

	if (passwd_find(is_set(wanted) ? wanted : own, ret_user, err) < 0)
		return -1;
	ret_user->has_groups = true;
	if (getuid() == 0)
		return 0;
	if (ret_user->uid == getuid()) {
		ret_user->gid = getgid();
		return 0;
	}
	error_set(
	    err, ABX_UNSUPPORTED, "this sandbox runs as the user %u, and cannot become \"%.80s\"", getuid(), wanted);
	return error_suggest(err, "%s", is_set(no_such_user) ? no_such_user : "Leave \"user\" out.");
}

static int
find(const char *wanted, struct user *ret_user, struct abx_error *err)
{
	return users != NULL ? find_listed(wanted, ret_user, err) : find_in_image(wanted, ret_user, err);
}

static json_object *
own_environment(void)
{
	json_object *variables = js_object();

	for (char **entry = environ; *entry != NULL; entry++) {
		auto_free char *name = xstrdup(*entry);
		char *value = name;

		strsep(&value, "=");
		/* A runtime sets HOME for the guest's user, who may not be a command's. */
		if (value != NULL && !streq(name, "HOME"))
			js_set(variables, JS_STR(name, value));
	}
	return variables;
}

static const char *
own_folder(void)
{
	static char path[PATH_MAX];

	return getcwd(path, sizeof(path)) != NULL && !streq(path, "/") ? path : NULL;
}

int
setup_configure(struct job *job, struct abx_error *err)
{
	json_object *envs = NULL;
	const char *user = NULL;

	if (configuration != NULL)
		return error_set(err, ABX_PROTOCOL, "the guest is already configured");
	configuration = js_ref(job->params);
	if (js_read(configuration, err, JS_FIELD("users", &users, .shape = JS_ARRAY), JS_FIELD("user", &user),
		JS_FIELD("no_such_user", &no_such_user), JS_FIELD("workdir", &setup.workdir),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("limits_memory", &setup.limits_memory),
		JS_FIELD("max_processes", &setup.max_processes, .max = INT32_MAX)) < 0)
		return -1;
	if (is_set(setup.workdir) && streq(setup.workdir, "."))
		setup.workdir = own_folder();
	setup.envs = own_environment();
	js_set_all(setup.envs, envs);
	return find(user, &default_user, err);
}

int
setup_find_user(const char *name, struct user *ret_user, struct abx_error *err)
{
	if (!is_set(default_user.name))
		return error_set(err, ABX_CREATION, "the sandbox has not been set up");
	*ret_user = default_user;
	return is_set(name) ? find(name, ret_user, err) : 0;
}

const char *
setup_start_folder(const struct user *user)
{
	return is_set(setup.workdir) ? setup.workdir : user->home;
}

int
setup_become(const struct user *user, struct abx_error *err)
{
	if (user->uid == getuid() && user->gid == getgid())
		return 0;
	if ((user->has_groups ? passwd_set_groups(user) : setgroups(0, NULL)) < 0 ||
	    setresgid(user->gid, user->gid, user->gid) < 0 || setresuid(user->uid, user->uid, user->uid) < 0)
		return error_errno(err, ABX_EXECUTION, "cannot become the user %s", user->name);
	return 0;
}

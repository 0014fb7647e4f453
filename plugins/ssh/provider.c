/* The ssh provider.  It passes every call to local, which runs on the other machine for as long as the link lasts. */
#include "plugins/ssh/login.h"
#include "plugins/ssh/remote.h"

#define PLACE "host" /* there is only one, and the options say which */
#define DEFAULT_FOLDER ".abx/remote"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_@:/[]%+"

/* Constant once configured. */
static struct login login;

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	const char *host, *folder = DEFAULT_FOLDER;
	char *ssh_config = NULL, *programs = NULL;

	if (js_read(config, err, JS_FIELD("host", &host, .required = true), JS_FIELD("folder", &folder)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	/* Older versions of ssh put the name, as it is, into the shell command of a ProxyCommand. */
	if (host[0] == '-' || host[strspn(host, HOST_CHARACTERS)] != '\0') {
		error_set(err, ABX_CONFIG, "the option \"host\" is no destination for ssh: %.80s", host);
		return error_suggest(
		    err, "Write HOST, USER@HOST or ssh://USER@HOST:PORT. The rest goes in ~/.ssh/config.");
	}

	bool at_home = has_prefix(folder, "~/") || streq(folder, "~");
	int status = login_read_path(config, "ssh_config", &ssh_config, err) < 0
	    ? -1
	    : login_read_path(config, "programs", &programs, err);
	login = (struct login){ { xstrdup(host), .config = ssh_config }, programs,
		at_home ? xformat(".%s", folder + 1) : xstrdup(folder), .config = xstrdup(js_print(config, NULL)) };

	/* After an upgrade, the old version's link still leads to the old programs. */
	auto_json json_object *versioned = js_copy(config);
	js_set(versioned, JS_STR("version", PACKAGE_VERSION));
	return status < 0 ? -1 : tether_configure(versioned, data_dir, err);
}

static int
open_stream(const char *, struct stream *stream, struct abx_error *err)
{
	return login_open(&login, stream, err);
}

static int
pass_on(struct epp_call *call, struct abx_error *err)
{
	return remote_relay(PLACE, call, err);
}

static const char *
sandbox_of(struct epp_call *call)
{
	return js_as_text(js_get(call->params, "sandbox_id"));
}

/* What local says of "this host" is true of the other one. */
static int
create(struct epp_call *call, struct abx_error *err)
{
	if (pass_on(call, err) == 0)
		return 0;
	return err->code == ABX_CREATION ? error_wrap(err, "on %s", login.to.host) : -1;
}

static int
kill_sandbox(struct epp_call *call, struct abx_error *err)
{
	if (pass_on(call, err) < 0)
		return -1;
	remote_close_ports(PLACE, sandbox_of(call));
	return 0;
}

static int
port_url(struct epp_call *call, struct abx_error *err)
{
	return remote_port_url(PLACE, sandbox_of(call), "ssh", call, err);
}

static int
examine(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *theirs = remote_call(PLACE, call->method, NULL, NULL, call->cancel_fd, err);
	auto_free char *success = xformat("abx's programs run on %s, where the other checks were made", login.to.host);
	json_object *checks = js_array();

	js_append(checks, epp_check("login", success, "fail", theirs == NULL ? err : NULL));
	js_foreach (check, js_get(theirs, "checks"))
		js_append(checks, js_ref(check));
	call->result = js_object(JS_OWN("checks", checks));
	return 0;
}

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create },
		{ "sandbox.kill", .run = kill_sandbox },
		{ "ports.url", .run = port_url },
		{ "provider.doctor", .run = examine },
		GUEST_METHODS(pass_on), /* by name, so that libepp answers their plain counterparts here */
		{ EPP_ANY_METHOD, .run = pass_on },
		{ 0 },
	};

	tether_main(argc, argv, &(struct tether_transport){ configure, open_stream, remote_review_ports });
	epp_serve(&(struct epp_provider){ "ssh", PACKAGE_VERSION, configure, methods });
}

/* OpenSandbox: a lifecycle server in front of Docker or Kubernetes, and the daemon execd in each sandbox. */
#include "plugins/opensandbox/code.h"
#include "plugins/opensandbox/create.h"
#include "plugins/opensandbox/driver.h"
#include "plugins/opensandbox/snapshot.h"
#include "plugins/opensandbox/template.h"
#include "plugins/opensandbox/terminal.h"

static int
configure(json_object *config, const char *, struct abx_error *err)
{
	create_configure(config);
	template_configure(config);
	return server_configure(config, err);
}

static int
dispatch(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	if (has_prefix(call->method, "code."))
		return interpreter_serve(&code_driver, &execd->cloud, call, err);
	execd->shell.driver = &driver;
	return terminal_serve(&execd->shell, &terminal_driver, call, err);
}

static int
in_sandbox(struct epp_call *call, struct abx_error *err)
{
	return execd_serve(dispatch, call, err);
}

int
main(void)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create_sandbox },
		{ "sandbox.get", .run = sandbox_get },
		{ "sandbox.list", .run = sandbox_list },
		{ "sandbox.kill", .run = sandbox_kill },
		{ "sandbox.set_timeout", .run = sandbox_set_timeout },
		{ "sandbox.pause", .run = sandbox_pause },
		{ "sandbox.resume", .run = sandbox_resume },
		{ "ports.url", .run = sandbox_port_url },
		{ "provider.doctor", .run = sandbox_doctor },
		{ "checkpoint.create", .run = snapshot_create },
		{ "checkpoint.list", .run = snapshot_list },
		{ "checkpoint.delete", .run = snapshot_delete },
		{ "template.build", .run = template_build },
		{ "template.list", .run = template_list },
		{ "template.delete", .run = template_delete },
		SHELL_METHODS(in_sandbox),
		TERMINAL_METHODS(in_sandbox),
		INTERPRETER_METHODS(in_sandbox),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "opensandbox", PACKAGE_VERSION, configure, methods });
}

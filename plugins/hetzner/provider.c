/* The hetzner provider: a server for each sandbox, on which local runs as it does for ssh. */
#include "plugins/hetzner/create.h"
#include "plugins/hetzner/plan.h"
#include "plugins/hetzner/sandbox.h"
#include "plugins/hetzner/server.h"
#include "plugins/hetzner/shell.h"
#include "plugins/hetzner/snapshot.h"

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	if (api_configure(config, data_dir, err) < 0 || plan_configure(config, err) < 0 ||
	    shell_configure(config, data_dir, err) < 0)
		return -1;
	return server_start_sweeping(err);
}

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create_sandbox },
		{ "sandbox.connect", .run = sandbox_connect },
		{ "sandbox.get", .run = sandbox_manage },
		{ "sandbox.pause", .run = sandbox_manage },
		{ "sandbox.resume", .run = sandbox_manage },
		{ "sandbox.set_timeout", .run = sandbox_set_timeout },
		{ "sandbox.kill", .run = sandbox_kill },
		{ "sandbox.list", .run = sandbox_list },
		{ "ports.url", .run = sandbox_port_url },
		{ "checkpoint.create", .run = snapshot_create },
		{ "checkpoint.list", .run = snapshot_list },
		{ "checkpoint.delete", .run = snapshot_delete },
		{ "provider.doctor", .run = plan_doctor },
		{ "provider.prune", .run = server_prune },
		GUEST_METHODS(sandbox_relay),
		{ 0 },
	};

	tether_main(argc, argv, &(struct tether_transport){ shell_configure, shell_open, remote_review_ports });
	epp_serve(&(struct epp_provider){ "hetzner", PACKAGE_VERSION, configure, methods });
}

/* The docker provider.  It makes and removes containers; all that happens inside one is its guest's work. */
#include "plugins/docker/create.h"
#include "plugins/docker/exec.h"
#include "plugins/docker/image.h"
#include "plugins/docker/network.h"
#include "plugins/docker/sandbox.h"
#include "plugins/docker/snapshot.h"
#include "plugins/docker/upkeep.h"
#include "plugins/docker/volume.h"
#include "plugins/guest/tether.h"

static int
configure_reach(json_object *config, const char *data_dir, struct abx_error *err)
{
	return daemon_configure(config, err) < 0 ? -1 : state_configure(data_dir, err);
}

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	if (configure_reach(config, data_dir, err) < 0 || create_configure(config, err) < 0 ||
	    image_configure(config, err) < 0 || network_configure(config, err) < 0 || volume_configure(config, err) < 0)
		return -1;
	state_sweep();
	return tether_configure(config, data_dir, err);
}

static int
kill_and_tidy(struct epp_call *call, struct abx_error *err)
{
	if (sandbox_kill(call, err) < 0)
		return -1;
	snapshot_tidy();
	return 0;
}

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create_sandbox },
		{ "sandbox.get", .run = sandbox_get },
		{ "sandbox.connect", .run = sandbox_get },
		{ "sandbox.list", .run = sandbox_list },
		{ "sandbox.kill", .run = kill_and_tidy },
		{ "sandbox.set_timeout", .run = sandbox_change },
		{ "sandbox.pause", .run = sandbox_change },
		{ "sandbox.resume", .run = sandbox_change },
		{ "ports.url", .run = sandbox_port_url },
		{ "checkpoint.create", .run = snapshot_commit },
		{ "checkpoint.list", .run = snapshot_list },
		{ "checkpoint.delete", .run = snapshot_delete },
		{ "template.build", .run = snapshot_build },
		{ "template.list", .run = snapshot_list },
		{ "template.delete", .run = snapshot_delete },
		{ "provider.doctor", .run = upkeep_doctor },
		{ "provider.prune", .run = upkeep_prune },
		TETHER_METHODS,
		{ 0 },
	};

	tether_main(argc, argv, &(struct tether_transport){ configure_reach, .open = exec_open_stream });
	epp_serve(&(struct epp_provider){ "docker", PACKAGE_VERSION, configure, methods });
}

/* The kubernetes provider.  It makes and removes Pods; all that happens inside one is its guest's work. */
#include "plugins/guest/tether.h"
#include "plugins/kubernetes/create.h"
#include "plugins/kubernetes/options.h"
#include "plugins/kubernetes/sandbox.h"
#include "plugins/kubernetes/upkeep.h"

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	if (options_read(config, data_dir, err) < 0 || create_configure(err) < 0)
		return -1;

	/* KUBECONFIG too decides whose stream a tether holds. */
	auto_json json_object *account = js_copy(config);
	js_set(account, JS_OPTIONAL(JS_STR("kubeconfig", options.kubeconfig)));
	return tether_configure(account, data_dir, err);
}

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = create_sandbox },
		{ "sandbox.get", .run = sandbox_get },
		{ "sandbox.connect", .run = sandbox_get },
		{ "sandbox.list", .run = sandbox_list },
		{ "sandbox.kill", .run = sandbox_kill },
		{ "sandbox.set_timeout", .run = sandbox_change },
		{ "sandbox.pause", .run = sandbox_change },
		{ "sandbox.resume", .run = sandbox_change },
		{ "ports.url", .run = sandbox_port_url },
		{ "provider.doctor", .run = upkeep_doctor },
		{ "provider.prune", .run = upkeep_prune },
		TETHER_METHODS,
		{ 0 },
	};

	tether_main(argc, argv, &(struct tether_transport){ .configure = options_read, .open = sandbox_open_stream });
	epp_serve(&(struct epp_provider){ "kubernetes", PACKAGE_VERSION, configure, methods });
}

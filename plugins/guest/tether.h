/*
 * The provider's side of a guest that is reached over one long-lived stream.  The provider supplies only a way to open
 * that stream: to run "abx-guest bridge" over there (bridge.h) and hand over its stdin and stdout.
 *
 *     provider --a Unix socket per call--> tether --the stream (mux.h)--> bridge --a Unix socket per call--> guest
 *
 * A tether is the provider's own program, started again in a session of its own, one for each place and set of options.
 * It outlives the provider and the engine, so the stream and the port URLs do.  It holds nothing else: the first call
 * starts it, and it leaves when it has no port URL and the stream has broken or long been idle, or when the place is
 * gone.
 *
 * A place is whatever one stream leads to, such as a container or a machine.  A socket is a name that the bridge there
 * understands; for a container's main process it is TETHER_MAIN.
 *
 *     static int open_stream(const char *id, struct stream *stream, struct abx_error *err) { ... }
 *
 *     int
 *     main(int argc, char **argv)
 *     {
 *             static const struct epp_method methods[] = { ..., TETHER_METHODS, { 0 } };
 *
 *             tether_main(argc, argv, &(struct tether_transport){ read_options, .open = open_stream });
 *             epp_serve(...);     // whose configure calls read_options and tether_configure
 *     }
 */
#pragma once

#include "plugins/guest/relay.h"
#include "plugins/guest/stream.h"

#define TETHER_MAIN "guest"

/* The first two run in the tether, on its only thread, and may block. */
struct tether_transport {
	int (*configure)(json_object *config, const char *data_dir, struct abx_error *err);

	/* The error reaches the caller as it is.  For a place that is gone it must be ABX_NO_SANDBOX, and say why. */
	int (*open)(const char *place, struct stream *stream, struct abx_error *err);

	/*
	 * Optional, for a place that outlives its sandboxes.  Now and then it runs, in a process of its own, for each
	 * socket that has port URLs, to close them if their sandbox has ended.
	 */
	void (*review_ports)(const char *place, const char *socket);
};

/* Call this first in main.  If the process is a tether, it does not return. */
void tether_main(int argc, char **argv, const struct tether_transport *transport);

/* Call this in the provider's configure.  The options reach a tether through a socket, never its arguments. */
int tether_configure(json_object *config, const char *data_dir, struct abx_error *err);

struct tether_target {
	const char *place, *socket;
};

/* A link to the socket, opening the stream if need be.  If there is no such socket, using it gives ABX_CONNECTION. */
int tether_connect(struct tether_target target, int cancel_fd, struct link *ret_link, struct abx_error *err);

/*
 * A call that moves no bytes, and an EPP call with all its bytes.  Neither is ever sent twice.  If the stream breaks,
 * the error says whether the place is gone; if it is not, a command's output goes on where it broke off.
 */
json_object *tether_call(
    struct tether_target target, const char *method, json_object *params, int cancel_fd, struct abx_error *err);
int tether_relay(struct tether_target target, struct epp_call *call, struct abx_error *err);

/* Answer "ports.url" (gate.h).  The URLs work until the place is gone, or until they are closed. */
int tether_port_url(struct tether_target target, const char *provider_id, struct epp_call *call, struct abx_error *err);
void tether_close_ports(struct tether_target target);

/* Where a sandbox is a container and its id is the place: GUEST_METHODS as they are, as rows of a provider's table. */
#define TETHER_METHODS GUEST_METHODS(tether_relay_to_main)
epp_method_fn tether_relay_to_main;

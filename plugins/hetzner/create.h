/* "sandbox.create": a key, a firewall, a server, and local's sandbox on it; or none of them. */
#pragma once

#include "epp/plugin.h"

epp_method_fn create_sandbox;

/* "provider.doctor" and "provider.prune". */
#pragma once

#include "epp/plugin.h"

epp_method_fn upkeep_doctor, upkeep_prune;

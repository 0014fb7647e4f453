/* "provider.doctor", and the removal of Pods that will never run again: a cluster keeps them. */
#pragma once

#include "plugins/kubernetes/pod.h"

epp_method_fn upkeep_doctor, upkeep_prune;

/* Now and then, prune those whose timeout passed over an hour ago.  Until then they tell why a sandbox is gone. */
void upkeep_sweep(struct cluster *cluster);

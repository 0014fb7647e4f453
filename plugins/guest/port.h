/* "port.connect" {port}: after the answer, the link stops being frames and is a connection to that port. */
#pragma once

#include "plugins/guest/job.h"

job_fn port_connect;

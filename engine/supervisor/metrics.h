/* What the engine has done since its start, as Prometheus text.  No label holds anything that a client wrote. */
#pragma once

#include "epp/buf.h"

/* method and route are literals, and NULL for a request that matched no route. */
void metrics_count_request(const char *method, const char *route, int status, int64_t duration_us);

enum provider_event { PROVIDER_STARTED, PROVIDER_FAILED };

void metrics_count_provider(const char *id, enum provider_event event);

void metrics_print(struct buf *out);

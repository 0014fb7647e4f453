/* Looking at this machine's processes.  A list of them is an array of pids as text, kept for the case. */
#pragma once

#include "epp/js.h"

/* The private engine's children, and those together with all below them. */
json_object *host_providers(void);
json_object *host_provider_trees(void);
json_object *host_all(void);

/* Whether a file of /proc/PID, such as cmdline, holds the text for one of these processes. */
bool host_shows(json_object *pids, const char *file, const char *text);

bool host_any_alive(json_object *pids);
void host_kill(json_object *pids);

/* The most memory that these have had resident, in all, since their start or the last reset. */
size_t host_peak_memory(json_object *pids);
void host_reset_peak_memory(json_object *pids);

/* Daytona's control plane, and the states of a sandbox there. */
#pragma once

#include "plugins/cloud/wait.h"

#define API_SLOW_MS 150000

extern struct cloud api;
extern const char *api_target;
extern bool api_blocks_network;

int api_configure(json_object *config, const char *data_dir, struct abx_error *err);

/* These give the sandbox's record.  The first {} of a path stands for the id; 404 is ABX_NO_SANDBOX. */
json_object *api_ask(const char *id, struct cloud_request request, struct abx_error *err);
json_object *api_fetch(const char *id, struct epp_call *call, struct abx_error *err);

/* Follow a record, which is consumed, until it is running or paused, as wanted; NULL takes either. */
json_object *api_settle(json_object *sandbox, const char *wanted, struct epp_call *call, struct abx_error *err);

/* Have it "running" or "paused". */
int api_change(const char *id, const char *wanted, struct epp_call *call, struct abx_error *err);

const char *api_status_of(json_object *sandbox); /* as EPP calls it */
bool api_is_gone(json_object *sandbox);
bool api_is_vm(json_object *sandbox);

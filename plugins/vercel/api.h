/*
 * Vercel's API.  A sandbox is a name, and each boot of it a session.  Ours are "persistent" only while they are
 * paused, so one that has stopped and is not persistent has expired.
 */
#pragma once

#include "plugins/cloud/wait.h"

#define API_SLOW_MS 150000
#define API_SESSION "/v2/sandboxes/sessions/{}"

extern struct cloud api;
extern const char *api_team, *api_project;

#define API_QUERY(...) CLOUD_PAIRS(CLOUD_PAIR("teamId", api_team) __VA_OPT__(, ) __VA_ARGS__)
#define API_PAGING(items) ((struct cloud_paging){ "cursor", items, .next_member = "pagination.next" })

int api_configure(json_object *config, const char *data_dir, struct abx_error *err);

/* A box is {sandbox, session, routes}.  One that has expired is ABX_NO_SANDBOX. */
json_object *api_fetch(const char *name, bool resumes, struct epp_call *call, struct abx_error *err);

/* Follow a box, which is consumed, until it is neither starting nor stopping. */
json_object *api_settle(json_object *box, struct epp_call *call, struct abx_error *err);

const char *api_status_of(json_object *sandbox); /* as EPP calls it */
bool api_has_status(json_object *box, const char *status);
int64_t api_deadline_ms(json_object *box);

/* Change these members, which are consumed, of the sandbox. */
int api_update(const char *name, json_object *members, struct abx_error *err);

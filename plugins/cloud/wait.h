/* Asking again: until something is ready, and for the next page. */
#pragma once

#include "plugins/cloud/cloud.h"

/* -1 if the call, which may be NULL, is cancelled meanwhile. */
int cloud_sleep(struct epp_call *call, int64_t ms, struct abx_error *err);

/*
 *	struct cloud_poll poll = { "the server to start", 60000, .call = call };
 *	while ((ready = is_running(id, err)) == 0)
 *		if (cloud_poll_pause(&poll, err) < 0)
 *			return -1;
 */
struct cloud_poll {
	const char *what;
	int64_t limit_ms;
	int64_t first_ms, longest_ms; /* the pauses grow from one to the other; by default 20 and 1000 */
	struct epp_call *call;
	int64_t deadline_ms; /* set by the first pause */
};

/* ABX_PROVIDER_TIMEOUT once the limit has passed. */
int cloud_poll_pause(struct cloud_poll *poll, struct abx_error *err);

/* How an API pages.  A member is named by its path, as in "meta.pagination.next_page". */
struct cloud_paging {
	const char *parameter;   /* that takes the cursor */
	const char *items;       /* NULL if the answer is itself the array */
	const char *next_header; /* where the next cursor is: one of these two */
	const char *next_member;
};

/* One page's items.  *cursor, which starts as NULL, is replaced by the next one, or by NULL after the last page. */
json_object *cloud_page(const struct cloud *cloud, const struct cloud_request *request,
    const struct cloud_paging *paging, char **cursor, struct abx_error *err);

/* The items of all pages. */
json_object *cloud_all_pages(const struct cloud *cloud, const struct cloud_request *request,
    const struct cloud_paging *paging, struct abx_error *err);

/* The member at such a path, lent, or NULL.  A NULL path is the object itself. */
json_object *cloud_member(json_object *object, const char *path);

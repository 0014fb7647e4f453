/* Lists that come a page at a time. */
#pragma once

#include "plugins/cloud/cloud.h"

/* How an API pages.  A member is named by its path, as for cloud_member. */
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

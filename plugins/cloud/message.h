/* A request as it will be sent, in which users' text has become harmless.  A signing hook reads it and adds headers. */
#pragma once

#include "plugins/cloud/cloud.h"

struct cloud_message {
	const struct cloud_request *request;
	bool tls;
	char *host;  /* as in the Host header */
	char *path;  /* escaped, with the URL's prefix */
	char *query; /* escaped as by RFC 3986, in the request's order, without the "?" */
	struct js_bytes body;
	const char *content_type; /* NULL without a body */
	struct strv headers;      /* "Name: value" */
	json_object *secrets;
	struct buf printed; /* what body points into, if it is JSON */
};

#define auto_message __attribute__((cleanup(cloud_message_release)))

/* A value with a line break or another control character is ABX_BAD_VALUE. */
int cloud_add_header(struct cloud_message *message, struct cloud_pair header, struct abx_error *err);

/* Append text with all but RFC 3986's unreserved characters escaped. */
void cloud_escape(struct buf *out, const char *text);

int cloud_compose(struct cloud_message *message, const struct cloud *cloud, const struct cloud_request *request,
    struct abx_error *err);
void cloud_message_release(struct cloud_message *message);

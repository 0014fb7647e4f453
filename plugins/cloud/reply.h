/* Inside the cloud layer: collecting a reply, and what its status means. */
#pragma once

#include "plugins/cloud/message.h"

#define REPLY_HEAD_MAX (256 * KIB)
#define REPLY_COMPLAINT_MAX (64 * KIB) /* how much of a failure's body is read */

/* Take one line of a head.  A status line starts the reply afresh.  True for the blank line that ends the head. */
bool reply_add_line(struct cloud_reply *reply, const char *line, size_t len);

/* What Retry-After asks for, or -1. */
int64_t reply_retry_after_ms(const struct cloud_reply *reply);

/* Describe a reply whose status is a failure.  Returns -1. */
int reply_error(const struct cloud_reply *reply, const struct cloud *cloud, const struct cloud_message *message,
    struct abx_error *err);

/* An image's own users, from its /etc/passwd and /etc/group.  Either file may be missing. */
#pragma once

#include "epp/error.h"

struct user {
	char name[64], home[256];
	uid_t uid;
	gid_t gid;
	bool has_groups; /* it is the image's, so /etc/group may list it */
};

/* USER[:GROUP], each a name or a number, as in a Dockerfile.  A number needs no entry. */
int passwd_find(const char *spec, struct user *ret_user, struct abx_error *err);

/* The name, or else the number; lent until the next call.  The last one is remembered, so these are for workers. */
const char *passwd_user_name(uid_t uid);
const char *passwd_group_name(gid_t gid);

/* setgroups(2), with the groups that list the user. */
int passwd_set_groups(const struct user *user);

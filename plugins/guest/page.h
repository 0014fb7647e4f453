/* "sandbox.list" for a backend that gives all its records at once. */
#pragma once

#include "epp/plugin.h"

/* Answer with the page of the array records that the call's filters, cursor and limit choose, oldest first. */
int page_answer(struct epp_call *call, json_object *records, struct abx_error *err);

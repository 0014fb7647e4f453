/* Programs in a Pod's containers, through the API's "exec". */
#pragma once

#include "plugins/guest/stream.h"
#include "plugins/kubernetes/cluster.h"

struct exec {
	const char *pod, *container;
	const char *const *argv;
	struct js_bytes input; /* it is never closed, so the program must know how much to read */
};

/* The stdout of a program that has succeeded, without its last line break. */
char *exec_run(struct cluster *cluster, const struct exec *exec, struct abx_error *err);

/* Leave it running, with stream as its stdin and stdout. */
int exec_start(struct cluster *cluster, const struct exec *exec, struct stream *stream, struct abx_error *err);

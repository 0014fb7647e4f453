/* The descendants of a process, as /proc shows them. */
#pragma once

#include "epp/buf.h"

struct proc {
	pid_t pid, parent, group;
	char state; /* as in ps */
};

bool proctree_read(pid_t pid, struct proc *ret_proc);

/*
 * Call visit once for each descendant of root, zombies too and parents first, and look again until no new one
 * appears.  That ends only if visit keeps a process from forking, so the number of rounds is bounded: false if
 * they ran out.
 */
bool proctree_visit(pid_t root, void (*visit)(const struct proc *proc, void *arg), void *arg);

/* Pausing by SIGSTOP: one process, or all below root.  stopped collects the pids; false is as for proctree_visit. */
void proctree_stop_one(pid_t pid, struct buf *stopped);
bool proctree_stop(pid_t root, struct buf *stopped);
void proctree_continue(struct buf *stopped);

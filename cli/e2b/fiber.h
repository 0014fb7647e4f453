/*
 * Straight-line code on the event loop.  A fiber has a stack of its own and runs until it waits, so the CLI's blocking
 * calls serve many requests on one thread, and no state needs a lock.  Any state may change during a wait.
 */
#pragma once

#include "engine/server/loop.h"

#define FIBER_FOREVER (-1)

struct fiber;

/* run is called from the loop, also if the fiber is cancelled first.  The fiber is gone once run has returned. */
struct fiber *fiber_start(watch_fn *run, void *arg);

/* End its wait.  These two take NULL. */
void fiber_wake(struct fiber *fiber);

/* The same, and that wait and every later one fails. */
void fiber_cancel(struct fiber *fiber);

/* In a fiber: wait for poll's events on fd (-1 for none), for ms, or for a wake.  -1 with ECANCELED once cancelled. */
int fiber_wait(int fd, short events, int ms);

/* In a fiber: while this is set, only fiber_end_all fails its waits.  For starting what must be undone, and undoing it.
 */
void fiber_shield(bool shielded);

/* Cancel them all, and run each to its end. */
void fiber_end_all(void);

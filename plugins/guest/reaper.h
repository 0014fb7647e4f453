/*
 * Each command runs under a subreaper of its own, so all that it starts stays in one tree, setsid or not.  If the
 * command leaves background jobs, the reaper exits and they pass to the guest.  Otherwise it may serve the next
 * command, since forking one costs half as much as running `true`.
 */
#pragma once

#include "plugins/guest/launch.h"

/* changed hears of each exit of a command or a reaper, with its wait status; of a command's, perhaps twice. */
void reaper_init(void (*changed)(pid_t pid, int status));

/* For whatever waitpid gives, stopped children included. */
void reaper_child_changed(pid_t pid, int status);

/* The reaper's pid, or -1 with errno set.  It is this command's until the command has exited. */
pid_t reaper_start(const struct launch *launch, int *ret_report_fd);

/* A wait status, as a shell would give it. */
int reaper_exit_code(int status);

/* SIGKILL the command and all below its reaper; reaper is 0 if that has been killed. */
void reaper_kill_tree(pid_t reaper, pid_t command);

/*
 * A sandbox's Pod, which is named as the sandbox is and holds all its state.
 *
 * Its init container, the helper, only waits while the guest is copied into a volume.  The guest is then the main
 * process of the sandbox's container, which mounts that volume read-only.  So the image needs no shell, none of its
 * programs runs before the network is closed, and the workload cannot replace the guest.
 */
#pragma once

#include "plugins/kubernetes/cluster.h"

#define POD_NAME_PREFIX "abx-"
#define POD_HELPER "helper"
#define POD_MAIN "sandbox"
#define POD_GUEST_FOLDER "/.abx"
#define POD_GUEST POD_GUEST_FOLDER "/abx-guest"
#define POD_HOME "/home/sandbox" /* with the option run_as_user, since the image may have no folder for that user */

#define LABEL_SANDBOX "abx/sandbox"
#define LABEL_OWNER "abx/owner"
#define NOTE_RECORD "abx/record" /* {version, template, metadata, cpu, memory, disk}, as JSON */
#define NOTE_STATUS "abx/status" /* these three are set once the guest is ready */
#define NOTE_STARTED "abx/started-at"
#define NOTE_EXPIRES "abx/expires-at"

/* This user's LABEL_OWNER, a digest since a label cannot hold every name; and the selector for it. */
char *pod_owner(struct cluster *cluster, struct abx_error *err);
char *pod_selector(struct cluster *cluster, struct abx_error *err);

const char *pod_name(json_object *pod);
const char *pod_note(json_object *pod, const char *key); /* or "" */
bool pod_is_sandbox(json_object *pod);

/* With commas between them. */
char *pod_node_addresses(json_object *pod);

/* The "state" of one of its containers, or NULL. */
json_object *pod_state(json_object *pod, const char *container);

/* If it will never run a command again, why holds the reason, as ABX_NO_SANDBOX. */
bool pod_has_ended(json_object *pod, struct abx_error *why);

json_object *pod_record(json_object *pod);

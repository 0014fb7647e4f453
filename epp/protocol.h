/* What both ends of EPP/1 agree on: limits, capabilities, operations and the wire form of errors.  See doc/epp.md. */
#pragma once

#include "epp/js.h"

#define EPP_PROTOCOL "epp/1"
#define EPP_CONTRACT_VERSION 1
#define EPP_LINE_MAX (8 * MIB) /* of a plugin's output, LF excluded */
#define EPP_LIFETIME_MAX_S 86400
#define EPP_LIFETIME_DEFAULT_S 300
#define EPP_COMMAND_TIMEOUT_DEFAULT_S 60

/* One bit each: first the features of plain EPP/1, then the extensions. */
enum epp_capability {
	EPP_LIFECYCLE = 1 << 0,
	EPP_TIMEOUT = 1 << 1,
	EPP_PAUSE = 1 << 2,
	EPP_EXEC_RUN = 1 << 3,
	EPP_EXEC_STREAM = 1 << 4,
	EPP_PROCESSES = 1 << 5,
	EPP_PTY = 1 << 6,
	EPP_FILES = 1 << 7,
	EPP_WATCH = 1 << 8,
	EPP_PORTS = 1 << 9,
	EPP_CODE = 1 << 10,
	/* Bits 11 to 17 are features that gate no method. */

	EPP_CONCURRENT = 1 << 18,
	EPP_EXEC_PIPE = 1 << 19,
	EPP_PROCESS_FEED = 1 << 20,
	EPP_PROCESS_ATTACH = 1 << 21,
	EPP_FILES_PIPE = 1 << 22,
	EPP_FILES_WALK = 1 << 23,
	EPP_FILES_ARCHIVE = 1 << 24,
};

#define EPP_FEATURES (EPP_CONCURRENT - 1U)
#define EPP_EXTENSIONS (~EPP_FEATURES)

/* Names that are not known are skipped. */
unsigned epp_capabilities_from_names(json_object *names);
json_object *epp_capability_names(unsigned capabilities);

/* The capabilities and the operations of a plugin that has the methods for which has_method is true. */
unsigned epp_capabilities_from_methods(bool (*has_method)(const char *name));
json_object *epp_operations_from_methods(bool (*has_method)(const char *name));
bool epp_operation_known(const char *name);

/* The byte streams of one call, as the plugin sees them. */
enum epp_channel { EPP_OUT, EPP_ERR, EPP_IN, EPP_CHANNEL_COUNT };

extern const char *const epp_channel_names[EPP_CHANNEL_COUNT];

/* A JSON-RPC error object.  method is the call that failed: it decides what "not found" means. */
json_object *epp_error_to_json(const struct abx_error *err);
int epp_error_from_json(json_object *error, const char *method, struct abx_error *err);

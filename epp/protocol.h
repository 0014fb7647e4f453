/* What both ends of EPP/1 agree on: limits, capabilities, operations and the wire form of errors.  See doc/epp.md. */
#pragma once

#include "epp/js.h"

#define EPP_PROTOCOL "epp/1"
#define EPP_CONTRACT_VERSION 1
#define EPP_LINE_MAX (8 * MIB) /* of a plugin's output, LF excluded */
#define EPP_NAME_MAX 64        /* of a checkpoint or template */
#define EPP_FORK_MAX 100
#define EPP_LIFETIME_MAX_S 86400
#define EPP_LIFETIME_DEFAULT_S 300
#define EPP_COMMAND_TIMEOUT_DEFAULT_S 60
#define EPP_CODE_TIMEOUT_DEFAULT_S 30
#define EPP_CODE_LANGUAGE_DEFAULT "python"
#define EPP_CODE_RICH "ABX_CODE_RICH" /* among a run's envs */
#define EPP_CODE_MODES JS_CHOICES("stateless", "default-context")

#define EPP_BIT(number) (UINT64_C(1) << (number))

/* One bit each: first the features of plain EPP/1, then the extensions. */
enum epp_capability {
	EPP_LIFECYCLE = EPP_BIT(0),
	EPP_TIMEOUT = EPP_BIT(1),
	EPP_PAUSE = EPP_BIT(2),
	EPP_EXEC_RUN = EPP_BIT(3),
	EPP_EXEC_STREAM = EPP_BIT(4),
	EPP_PROCESSES = EPP_BIT(5),
	EPP_PTY = EPP_BIT(6),
	EPP_FILES = EPP_BIT(7),
	EPP_WATCH = EPP_BIT(8),
	EPP_PORTS = EPP_BIT(9),
	EPP_CODE = EPP_BIT(10),
	/* Bits 11 to 18 are features that gate no method. */

	EPP_CONCURRENT = EPP_BIT(19),
	EPP_EXEC_PIPE = EPP_BIT(20),
	EPP_PROCESS_FEED = EPP_BIT(21),
	EPP_PROCESS_ATTACH = EPP_BIT(22),
	EPP_FILES_PIPE = EPP_BIT(23),
	EPP_FILES_WALK = EPP_BIT(24),
	EPP_FILES_ARCHIVE = EPP_BIT(25),
	EPP_FILES_EVENTS = EPP_BIT(26),
	EPP_PTY_PIPE = EPP_BIT(27),
	EPP_CODE_STATELESS = EPP_BIT(28),
	EPP_CODE_DEFAULT_CONTEXT = EPP_BIT(29),
	EPP_CONTEXT_CREATE = EPP_BIT(30),
	EPP_CONTEXT_EXECUTE = EPP_BIT(31),
	EPP_CONTEXT_LIST = EPP_BIT(32),
	EPP_CONTEXT_RESTART = EPP_BIT(33),
	EPP_CONTEXT_DELETE = EPP_BIT(34),
	EPP_DOCTOR = EPP_BIT(35),
	EPP_CHECKPOINTS = EPP_BIT(36),
	EPP_FORK = EPP_BIT(37),
	EPP_TEMPLATES = EPP_BIT(38),
	EPP_TEMPLATE_IMPORT = EPP_BIT(39),
	EPP_TEMPLATE_BUILD = EPP_BIT(40),
	EPP_PRUNE = EPP_BIT(41),
	EPP_MEMORY = EPP_BIT(42),
	EPP_VOLUMES = EPP_BIT(43),
};

#define EPP_FEATURES ((uint64_t)EPP_CONCURRENT - 1)
#define EPP_EXTENSIONS (~EPP_FEATURES)

/* Names that are not known are skipped. */
uint64_t epp_capabilities_from_names(json_object *names);
json_object *epp_capability_names(uint64_t capabilities);

/* The capabilities and the operations of a plugin that has the methods for which has_method is true. */
uint64_t epp_capabilities_from_methods(bool (*has_method)(const char *name));
json_object *epp_operations_from_methods(bool (*has_method)(const char *name));
bool epp_operation_known(const char *name);

/* Such a name is safe as a file's, and in a URL. */
int epp_name_check(const char *name, struct abx_error *err);

/* A row of provider.doctor's answer.  Without a failure it is "ok" and says success; with one, it has that severity. */
json_object *epp_check(const char *name, const char *success, const char *severity, const struct abx_error *failure);

/* The byte streams of one call, as the plugin sees them. */
enum epp_channel { EPP_OUT, EPP_ERR, EPP_IN, EPP_CHANNEL_COUNT };

extern const char *const epp_channel_names[EPP_CHANNEL_COUNT];

/* A JSON-RPC error object.  method is the call that failed: it decides what "not found" means. */
json_object *epp_error_to_json(const struct abx_error *err);
int epp_error_from_json(json_object *error, const char *method, struct abx_error *err);

/* The commands, and the flags that several have. */
#pragma once

#include "cli/command.h"

extern const struct command cmd_run;
extern const struct command cmd_create, cmd_list, cmd_info, cmd_kill, cmd_pause, cmd_resume;
extern const struct command cmd_exec, cmd_attach, cmd_connect, cmd_logs, cmd_process;
extern const struct command cmd_code, cmd_context;
extern const struct command cmd_upload, cmd_download, cmd_files;
extern const struct command cmd_provider, cmd_engine, cmd_management, cmd_management_run, cmd_new;
extern const struct command cmd_config, cmd_provider_config, cmd_doctor, cmd_provider_doctor;
extern const struct command cmd_install, cmd_update, cmd_uninstall, cmd_plugin, cmd_add, cmd_remove;
extern const struct command cmd_checkpoint, cmd_fork, cmd_template, cmd_prepare, cmd_prune;
extern const struct command cmd_mcp;
extern const struct command cmd_e2b;

#define ID_OPERAND OPERANDS("ID", 1)
#define YES_FLAG FLAG("yes", 'y', .help = "Do not ask first")
#define ENV_FLAG FLAG("env", 'e', FLAG_PAIRS, "KEY=VALUE", "Set an environment variable")
#define ALL_PROVIDERS_FLAG FLAG("all-providers", .help = "Ask every provider that you have installed, set up or used")
#define UPLOAD_FLAG \
	FLAG("upload", 'u', FLAG_LIST, "PATH[:TO]", "Copy a file, or a folder's contents, to the working directory")
#define TEMPLATE_FLAG FLAG("template", 'T', FLAG_TEXT, "NAME", "The template (default: base)")
#define LEASE_FLAG \
	FLAG("lease", 0, FLAG_INT, "S", "How long the sandbox outlives a killed abx (default: 300)", .min = 1, \
	    .max = EPP_LIFETIME_MAX_S)
#define NETWORK_FLAGS \
	FLAG("network", 0, FLAG_TEXT, "REACH", "none (default), internet (public addresses) or unrestricted"), \
	    FLAG("allow", 0, FLAG_LIST, "RANGE[:PORT]", "Also let it reach this address or range")

/* What sandbox_create and upload_plan read. */
#define CREATE_FLAGS \
	TEMPLATE_FLAG, FLAG("checkpoint", 0, FLAG_TEXT, "NAME", "Start from this checkpoint instead"), ENV_FLAG, \
	    UPLOAD_FLAG, FLAG("metadata", 'm', FLAG_PAIRS, "KEY=VALUE", "Label the sandbox"), \
	    FLAG("cpu", 0, FLAG_INT, "N", "Processor cores", .min = 1), \
	    FLAG("memory", 0, FLAG_INT, "MB", "Memory", .min = 1), FLAG("disk", 0, FLAG_INT, "MB", "Disk", .min = 1), \
	    FLAG("gpu", 0, FLAG_TEXT, "KIND", "A GPU, as the provider names it"), NETWORK_FLAGS, \
	    FLAG("request-timeout", 0, FLAG_INT, "S", "How long creation may take", .min = 1)

/* What job_prepare reads, with --timeout. */
#define JOB_FLAGS \
	FLAG("cwd", 0, FLAG_TEXT, "DIR", "The working directory (default: the sandbox's)"), \
	    FLAG("user", 0, FLAG_TEXT, "NAME", "Run as this user"), \
	    FLAG("no-stdin", 'n', .help = "Give the command an empty stdin, and leave abx's unread")

#define COMMAND_DETAILS \
	"Several words are an exact argv. One word is a command line: it runs under sh -c if it has an operator\n" \
	"such as | or &&, and is otherwise split into words with nothing expanded. abx exits with the command's " \
	"status."

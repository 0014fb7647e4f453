/* The tables that describe commands and their options, and a command line as read by them. */
#pragma once

#include "epp/js.h"

enum flag_kind {
	FLAG_SWITCH,
	FLAG_TEXT,
	FLAG_INT,
	FLAG_LIST,  /* may be repeated */
	FLAG_PAIRS, /* KEY=VALUE; may be repeated */
};

struct flag {
	const char *name;
	char letter;
	enum flag_kind kind;
	const char *value_name, *help;
	int32_t min, max;
	bool required;
};

#define FLAG(...) \
	{ \
		.name = __VA_ARGS__ \
	}
#define FLAGS(...) ((const struct flag[]){ __VA_ARGS__, { 0 } })
#define OPERANDS(text, count) .operands = (text), .min_operands = (count), .max_operands = (count)
#define SUBCOMMANDS(...) ((const struct command *const[]){ __VA_ARGS__, NULL })

struct invocation;

/* A command has either subcommands or a handler. */
struct command {
	const char *name, *summary;
	const char *details; /* more for --help */
	const struct command *const *subcommands;

	const char *operands; /* as --help shows them */
	size_t min_operands, max_operands;
	bool takes_command; /* the words after the operands are a command for a sandbox */
	const struct flag *flags;
	int (*handler)(struct invocation *inv, struct abx_error *err); /* returns the exit status, or -1 */
};

struct invocation {
	const struct command *command;
	struct buf path; /* "abx sandbox exec" */
	json_object *flags;
	struct strv operands, command_words;
	bool misused;         /* the error is a usage error */
	json_object *salvage; /* members to add to the JSON of an error */
};

extern const struct flag global_flags[];

/* Even on failure, inv holds the flags that could be read, and must be released. */
int invocation_parse(struct invocation *inv, const struct command *root, int argc, char **argv, struct abx_error *err);
void invocation_release(struct invocation *inv);

/* Make err a usage error.  Returns -1. */
int invocation_misuse(struct invocation *inv, struct abx_error *err);

/* NULL for an operand that was left out. */
const char *operand(const struct invocation *inv, size_t index);

/* A flag's value is NULL if it was not given; a list is an array, and pairs are an object. */
json_object *flag_value(const struct invocation *inv, const char *name);
bool flag_given(const struct invocation *inv, const char *name);
const char *flag_text(const struct invocation *inv, const char *name, const char *fallback);
int64_t flag_int(const struct invocation *inv, const char *name, int64_t fallback);

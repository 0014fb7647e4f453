#include "cli/command.h"

#include <getopt.h>

#include "epp/text.h"

#define FLAGS_MAX 32
#define FIRST_LONG_KEY 256 /* above every letter */
#define OPERAND_KEY 1

const struct flag global_flags[] = {
	FLAG("provider", 0, FLAG_TEXT, "ID", "The provider (default: `abx config get provider`)"),
	FLAG("opt", 'o', FLAG_PAIRS, "KEY=VALUE", "An option of the provider"),
	FLAG("json", 'j', .help = "Print results and errors as JSON"),
	FLAG("quiet", 'q', .help = "Print no confirmations and no progress"),
	FLAG("verbose", 'v', .help = "Show each request to the engine on stderr"),
	FLAG("trace", .help = "Show the messages to and from the provider on stderr"),
	FLAG("log-level", 0, FLAG_TEXT, "LEVEL", "debug is the same as --verbose"),
	FLAG("no-color", .help = "Accepted; abx prints no colours"),
	FLAG("ci", .help = "The same as --json --quiet"),
	FLAG("version", .help = "Print the version"),
	FLAG("help", 'h', .help = "Print this help"),
	{ 0 },
};

/* The flags of one command, in getopt's terms. */
struct grammar {
	const struct flag *flags[FLAGS_MAX];
	struct option options[FLAGS_MAX + 1];
	char letters[2 * FLAGS_MAX + 3];
	int count;
};

struct parser {
	struct invocation *inv;
	const char *late_flag; /* one that came after the first word of the sandbox's command */
	struct abx_error *err;
	bool failed;
};

static void
grammar_add(struct grammar *grammar, const struct flag *flags)
{
	for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++) {
		bool has_value = flag->kind != FLAG_SWITCH;
		char *end = strchr(grammar->letters, '\0');

		if (grammar->count == FLAGS_MAX)
			abort();
		grammar->options[grammar->count] = (struct option){ flag->name, has_value, NULL,
			flag->letter != 0 ? flag->letter : FIRST_LONG_KEY + grammar->count };
		grammar->flags[grammar->count++] = flag;
		end[0] = flag->letter;
		end[1] = flag->letter != 0 && has_value ? ':' : '\0';
	}
}

static const struct flag *
grammar_find(const struct grammar *grammar, int key)
{
	for (int i = 0; i < grammar->count; i++)
		if (grammar->options[i].val == key)
			return grammar->flags[i];
	return NULL;
}

static const char *
unit_of(const struct flag *flag)
{
	return streq(flag->value_name, "S") ? " of seconds" : streq(flag->value_name, "MB") ? " of megabytes" : "";
}

static int
store_int(json_object *values, const struct flag *flag, const char *text, struct abx_error *err)
{
	auto_free char *label = xformat("--%s", flag->name);
	auto_json json_object *alone = js_object(JS_STR(label, text));
	int64_t number = 0;

	if (!text_to_int(text, &number))
		return error_set(
		    err, ABX_BAD_VALUE, "%s takes a whole number%s, not \"%s\"", label, unit_of(flag), text);
	if (js_read_text(alone, err,
		JS_FIELD(label, &number, .min = flag->min, .max = flag->max != 0 ? flag->max : INT32_MAX)) < 0)
		return -1;
	js_set(values, JS_INT(flag->name, number));
	return 0;
}

static int
store_flag(json_object *values, const struct flag *flag, const char *text, struct abx_error *err)
{
	if (flag->kind == FLAG_INT)
		return store_int(values, flag, text, err);
	if (flag->kind == FLAG_SWITCH || flag->kind == FLAG_TEXT) {
		js_set(values, JS_OWN(flag->name, flag->kind == FLAG_TEXT ? js_string(text) : js_bool(true)));
		return 0;
	}
	if (!js_has(values, flag->name))
		js_set(values, JS_OWN(flag->name, flag->kind == FLAG_LIST ? js_array() : js_object()));
	if (flag->kind == FLAG_LIST) {
		js_append(js_get(values, flag->name), js_string(text));
		return 0;
	}

	const char *equals = strchr(text, '=');
	if (equals == NULL || equals == text)
		return error_set(err, ABX_BAD_VALUE, "--%s takes KEY=VALUE", flag->name);

	auto_free char *key = xcheck(strndup(text, equals - text));
	js_set(js_get(values, flag->name), JS_STR(key, equals + 1));
	return 0;
}

/* Add to found the path of each command called word that is one level further down. */
static void
find_below(const struct command *command, const char *path, const char *word, struct buf *found)
{
	for (const struct command *const *sub = command->subcommands; *sub != NULL; sub++)
		for (const struct command *const *leaf = (*sub)->subcommands; leaf != NULL && *leaf != NULL; leaf++)
			if (streq((*leaf)->name, word))
				buf_printf(found, "%s`%s %s %s`", found->len > 0 ? " or " : "; try ", path,
				    (*sub)->name, word);
}

static int
refuse_command(struct invocation *inv, const char *word, struct abx_error *err)
{
	auto_buf struct buf found = { 0 };

	find_below(inv->command, buf_text(&inv->path), word, &found);
	return error_set(
	    err, ABX_BAD_VALUE, "%s has no command \"%s\"%s", buf_text(&inv->path), word, buf_text(&found));
}

static int
store_word(struct invocation *inv, const char *word, struct abx_error *err)
{
	const struct command *command = inv->command;

	if (command->subcommands != NULL) {
		for (const struct command *const *sub = command->subcommands; *sub != NULL; sub++) {
			if (streq((*sub)->name, word)) {
				inv->command = *sub;
				buf_printf(&inv->path, " %s", word);
				return 0;
			}
		}
		return refuse_command(inv, word, err);
	}
	if (inv->operands.count < command->max_operands)
		strv_push(&inv->operands, xstrdup(word));
	else if (command->takes_command)
		strv_push(&inv->command_words, xstrdup(word));
	else
		return error_set(err, ABX_BAD_VALUE, "unexpected argument \"%s\"", word);
	return 0;
}

/* Parsing goes on after a fault, because a later --json decides how the first one is reported. */
static void
note_fault(struct parser *parser, const struct abx_error *fault)
{
	if (!parser->failed)
		*parser->err = *fault;
	parser->failed = true;
}

static int
read_flag(struct parser *parser, const struct grammar *grammar, int key, const char *word, struct abx_error *err)
{
	struct invocation *inv = parser->inv;
	bool faulty = key == ':' || key == '?';
	const struct flag *flag = grammar_find(grammar, faulty ? optopt : key);
	const char *hint = inv->command->takes_command ? "; if it is the command's, put -- before the command" : "";

	if (!inv->command->takes_command && word[1] >= '0' && word[1] <= '9')
		hint = "; if it is a number, put -- before it";
	if (flag == NULL)
		return error_set(err, ABX_BAD_VALUE, "unknown option %.*s%s", (int)strcspn(word, "="), word, hint);
	if (faulty)
		return error_set(err, ABX_BAD_VALUE, "--%s %s value", flag->name, key == ':' ? "needs a" : "takes no");
	if (inv->command_words.count > 0 && (parser->late_flag == NULL || streq(parser->late_flag, "--json")))
		parser->late_flag = word;
	return store_flag(inv->flags, flag, optarg, err);
}

/* At "--": an empty $id must not make the program the sandbox's id, nor an image's name become the program. */
static int
check_separator(struct invocation *inv, struct abx_error *err)
{
	if (inv->command_words.count > 0)
		return error_set(err, ABX_BAD_VALUE, "\"%s\" stands before --: put the whole command after it%s",
		    inv->command_words.items[0],
		    inv->operands.count == 0 ? ", and name a template with --template" : "");
	if (inv->operands.count < inv->command->min_operands)
		return error_set(err, ABX_BAD_VALUE, "%s needs %s", buf_text(&inv->path), inv->command->operands);
	return 0;
}

/* Read up to the next subcommand, which brings other flags.  Returns how many arguments that was. */
static int
read_level(struct parser *parser, int argc, char **argv)
{
	struct invocation *inv = parser->inv;
	const struct command *command = inv->command;
	struct grammar grammar = { .letters = "-:" };
	struct abx_error fault;
	int key;

	grammar_add(&grammar, command->flags);
	grammar_add(&grammar, global_flags);
	optind = 0;
	for (int at = 1; (key = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) != -1; at = optind) {
		if ((key == OPERAND_KEY ? store_word(inv, optarg, &fault)
					: read_flag(parser, &grammar, key, argv[at], &fault)) < 0)
			note_fault(parser, &fault);
		if (inv->command != command)
			return optind - 1;
	}
	if (optind < argc && command->takes_command && check_separator(inv, &fault) < 0)
		note_fault(parser, &fault);
	for (; optind < argc; optind++)
		if (store_word(inv, argv[optind], &fault) < 0)
			note_fault(parser, &fault);
	return argc - 1;
}

/* In `abx run pytest -q` the flag is pytest's, and in `abx exec ID "ls /" -q` it is abx's. */
static bool
late_flag_is_ambiguous(const struct parser *parser)
{
	const struct strv *words = &parser->inv->command_words;

	return parser->late_flag != NULL &&
	    (words->count > 1 || (strchr(words->items[0], ' ') == NULL && !streq(parser->late_flag, "--json")));
}

static int
check_complete(const struct parser *parser, struct abx_error *err)
{
	struct invocation *inv = parser->inv;
	const struct command *command = inv->command;

	if (late_flag_is_ambiguous(parser))
		return error_set(err, ABX_BAD_VALUE, "%s may be abx's or the command's: put -- before the command",
		    parser->late_flag);
	if (flag_given(inv, "help") || flag_given(inv, "version"))
		return 0;
	if (inv->operands.count < command->min_operands || (command->takes_command && inv->command_words.count == 0))
		return error_set(err, ABX_BAD_VALUE, "%s needs %s", buf_text(&inv->path), command->operands);
	for (const struct flag *flag = command->flags; flag != NULL && flag->name != NULL; flag++)
		if (flag->required && !is_set(flag_text(inv, flag->name, NULL)))
			return error_set(err, ABX_BAD_VALUE, "%s needs --%s", buf_text(&inv->path), flag->name);
	return 0;
}

int
invocation_parse(struct invocation *inv, const struct command *root, int argc, char **argv, struct abx_error *err)
{
	struct parser parser = { .inv = inv, .err = err };

	*inv = (struct invocation){ .command = root, .flags = js_object() };
	buf_add_text(&inv->path, root->name);
	for (int i = 1; i < argc && !parser.failed; i++)
		if (!utf8_valid(argv[i], strlen(argv[i])))
			parser.failed = error_set(err, ABX_BAD_VALUE, "argument %d is not UTF-8: %s", i, argv[i]) < 0;
	for (int done = 0; done < argc - 1;)
		done += read_level(&parser, argc - done, argv + done);
	return parser.failed || check_complete(&parser, err) < 0 ? invocation_misuse(inv, err) : 0;
}

void
invocation_release(struct invocation *inv)
{
	buf_release(&inv->path);
	js_release(&inv->flags);
	strv_release(&inv->operands);
	strv_release(&inv->command_words);
	js_release(&inv->salvage);
}

int
invocation_misuse(struct invocation *inv, struct abx_error *err)
{
	inv->misused = true;
	return error_suggest(err, "See `%s --help`.", buf_text(&inv->path));
}

const char *
operand(const struct invocation *inv, size_t index)
{
	return index < inv->operands.count ? inv->operands.items[index] : NULL;
}

json_object *
flag_value(const struct invocation *inv, const char *name)
{
	return js_get(inv->flags, name);
}

bool
flag_given(const struct invocation *inv, const char *name)
{
	return js_has(inv->flags, name);
}

const char *
flag_text(const struct invocation *inv, const char *name, const char *fallback)
{
	return flag_given(inv, name) ? js_as_string(flag_value(inv, name)) : fallback;
}

int64_t
flag_int(const struct invocation *inv, const char *name, int64_t fallback)
{
	struct abx_error checked_before;

	js_read(inv->flags, &checked_before, JS_FIELD(name, &fallback));
	return fallback;
}

/* What the shells' completion offers, made from the command tables. */
#include "cli/help.h"

static const struct flag *
find_flag(const struct flag *flags, const char *word)
{
	for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++)
		if (word[1] == '-' ? streq(word + 2, flag->name) : word[1] == flag->letter && strlen(word) == 2)
			return flag;
	return NULL;
}

static bool
takes_value(const struct command *command, const char *word)
{
	const struct flag *own = find_flag(command->flags, word),
			  *flag = own != NULL ? own : find_flag(global_flags, word);

	return flag != NULL && flag->kind != FLAG_SWITCH;
}

static void
offer_flags(const struct flag *flags, const char *start)
{
	for (const struct flag *flag = flags; flag != NULL && flag->name != NULL; flag++) {
		auto_free char *word = xformat("--%s", flag->name);

		if (has_prefix(word, start))
			printf("%s\t%s\n", word, flag->help);
	}
}

static const struct command *
descend(const struct command *command, const char *word)
{
	for (const struct command *const *sub = command->subcommands; sub != NULL && *sub != NULL; sub++)
		if (streq((*sub)->name, word))
			return *sub;
	return command;
}

void
help_complete(const struct command *command, char **words)
{
	bool is_value = false;

	for (; words[0] != NULL && words[1] != NULL; words++) {
		if (streq(*words, "--"))
			return;
		if (!is_value)
			command = descend(command, *words);
		is_value = !is_value && **words == '-' && takes_value(command, *words);
	}
	if (*words == NULL || is_value)
		return;
	if (**words == '-') {
		offer_flags(command->flags, *words);
		offer_flags(global_flags, *words);
	}
	for (const struct command *const *sub = command->subcommands; sub != NULL && *sub != NULL; sub++)
		if (has_prefix((*sub)->name, *words))
			printf("%s\t%s\n", (*sub)->name, (*sub)->summary);
}

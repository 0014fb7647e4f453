/* --help, made from the command tables. */
#include "cli/help.h"

static void
print_flags(FILE *stream, const char *title, const struct flag *flags)
{
	fprintf(stream, "\n%s:\n", title);
	for (const struct flag *flag = flags; flag->name != NULL; flag++) {
		char letter[] = { '-', flag->letter, ',', '\0' };
		auto_free char *form = xformat("%3s --%s %s", flag->letter != 0 ? letter : "", flag->name,
		    flag->kind != FLAG_SWITCH ? flag->value_name : "");
		bool repeatable = flag->kind == FLAG_LIST || flag->kind == FLAG_PAIRS;

		fprintf(stream, "  %-27s %s%s%s\n", form, flag->help, repeatable ? " (repeatable)" : "",
		    flag->required ? " (required)" : "");
	}
}

static void
print_command(FILE *stream, const char *path, const struct command *command)
{
	const char *operands = command->subcommands != NULL ? "COMMAND" : command->operands;

	fprintf(stream, "Usage: %s [OPTIONS]%s%s\n\n%s.\n", path, operands != NULL ? " " : "",
	    operands != NULL ? operands : "", command->summary);
	if (command->details != NULL)
		fprintf(stream, "\n%s\n", command->details);
	if (command->subcommands != NULL) {
		fputs("\nCommands:\n", stream);
		for (const struct command *const *sub = command->subcommands; *sub != NULL; sub++)
			fprintf(stream, "  %-10s %s\n", (*sub)->name, (*sub)->summary);
	}
	if (command->flags != NULL)
		print_flags(stream, "Options", command->flags);
}

void
help_print(FILE *stream, const char *path, const struct command *command)
{
	print_command(stream, path, command);
	print_flags(stream, "Global options", global_flags);
}

void
help_print_all(const char *path, const struct command *command)
{
	printf("\n### %s\n\n~~~\n", path);
	(strchr(path, ' ') == NULL ? help_print : print_command)(stdout, path, command);
	puts("~~~");
	for (const struct command *const *sub = command->subcommands; sub != NULL && *sub != NULL; sub++) {
		auto_free char *below = xformat("%s %s", path, (*sub)->name);

		help_print_all(below, *sub);
	}
}

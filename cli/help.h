/* What is made from the command tables: --help, the man page's list, and the shells' completion. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

void help_print(FILE *stream, const char *path, const struct command *command);

/* For the man page: every command below this one, as Markdown. */
void help_print_all(const char *path, const struct command *command);

/* Print each "WORD\tHELP" that could stand for the last of words, a NULL-ended command line without its first word. */
void help_complete(const struct command *root, char **words);

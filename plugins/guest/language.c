#include "plugins/guest/language.h"

#include "epp/embed.h"
#include "epp/js.h"

EMBED(python_kernel, "plugins/guest/kernels/kernel.py");
EMBED(javascript_kernel, "plugins/guest/kernels/kernel.cjs");
EMBED(bash_kernel, "plugins/guest/kernels/kernel.bash");

static const struct language languages[] = {
	{ "python", "python3", JS_CHOICES("-uc", "exec(__import__('os').environ.pop('ABX_KERNEL'), {})"),
	    python_kernel },
	{ "javascript", "node", JS_CHOICES("-e", "Function('require', process.env.ABX_KERNEL)(require)"),
	    javascript_kernel },
	{ "bash", "bash", JS_CHOICES("--norc", "-c", "eval \"$ABX_KERNEL\""), bash_kernel },
};

const struct language *
language_find(const char *name, struct abx_error *err)
{
	for (size_t i = 0; i < countof(languages); i++)
		if (streq(languages[i].name, name))
			return &languages[i];
	error_set(err, ABX_BAD_VALUE, "\"language\" must be python, javascript or bash, not \"%.80s\"", name);
	return NULL;
}

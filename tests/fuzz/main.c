/* libFuzzer's entry.  FUZZ_TARGET chooses among the targets. */
#include <err.h>
#include <signal.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static fuzz_fn *
chosen_target(void)
{
	static const struct {
		const char *name;
		fuzz_fn *run;
	} targets[] = {
		{ "epp-lines", fuzz_epp_lines },
		{ "guest-frames", fuzz_guest_frames },
		{ "mux-frames", fuzz_mux_frames },
		{ "envelopes", fuzz_envelopes },
		{ "multipart", fuzz_multipart },
		{ "gzip", fuzz_gzip },
		{ "gateway-request", fuzz_gateway_request },
		{ "command-line", fuzz_command_line },
		{ "schema", fuzz_schema },
		{ "dotenv", fuzz_dotenv },
		{ "install-source", fuzz_install_source },
		{ "jsonc", fuzz_jsonc },
	};
	const char *name = getenv("FUZZ_TARGET");

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < countof(targets) && name != NULL; i++)
		if (streq(targets[i].name, name))
			return targets[i].run;
	errx(2, "FUZZ_TARGET names no target");
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static fuzz_fn *target;
	auto_free char *copy = xalloc(len + 1);

	if (target == NULL)
		target = chosen_target();
	target(memcpy(copy, data, len), len);
	return 0;
}

#include "plugins/ssh/programs.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>

static bool
is_program(const char *name)
{
	return has_prefix(name, "abx-") && name[strspn(name, "abcdefghijklmnopqrstuvwxyz-")] == '\0';
}

int
programs_load(struct programs *programs, const char *given, struct abx_error *err)
{
	auto_free char *own = program_folder();
	auto_free char *folder = given != NULL ? xstrdup(given) : xformat("%s/../local", own);
	auto_strv struct strv names = { 0 };
	uint8_t digest[sizeof(programs->digest) / 2];
	struct sha256_ctx hash;

	if (strv_list_folder(&names, AT_FDCWD, folder) < 0)
		return error_errno(err, ABX_CONFIG, "cannot read the \"programs\" folder %s", folder);
	if (names.count == 0 || list_index((const char *const *)names.items, PROGRAMS_MAIN) < 0)
		return error_set(err, ABX_CONFIG, "the \"programs\" folder %s has no " PROGRAMS_MAIN, folder);
	programs->files = xalloc(names.count * sizeof(*programs->files));
	sha256_init(&hash);
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *path = xformat("%s/%s", folder, names.items[i]);
		struct guest_binary *file = &programs->files[programs->names.count];

		if (!is_program(names.items[i]))
			continue;
		strv_push(&programs->names, xstrdup(names.items[i]));
		if (guest_binary_load(path, file, err) < 0)
			return -1;
		sha256_update(&hash, sizeof(file->digest), (const uint8_t *)file->digest);
	}
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(programs->digest, sizeof(digest), digest);
	return 0;
}

void
programs_release(struct programs *programs)
{
	for (size_t i = 0; i < programs->names.count; i++)
		guest_binary_release(&programs->files[i]);
	free_at(&programs->files);
	strv_release(&programs->names);
}

int
programs_check(const struct programs *programs, const char *arch, const char *what, struct abx_error *err)
{
	for (size_t i = 0; i < programs->names.count; i++)
		if (guest_binary_check(&programs->files[i], arch, what, err) < 0)
			return error_suggest(err,
			    "Build abx on %.40s, copy its folder libexec/abx/providers/local here, and name that with "
			    "--opt programs=PATH.",
			    arch);
	return 0;
}

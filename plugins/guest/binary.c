#include "plugins/guest/binary.h"

#include <elf.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>

#define BINARY_MAX (128 * MIB)

static const struct {
	const char *name;
	int machine;
} architectures[] = {
	{ "amd64", EM_X86_64 },
	{ "x86_64", EM_X86_64 },
	{ "arm64", EM_AARCH64 },
	{ "aarch64", EM_AARCH64 },
	{ "arm", EM_ARM },
	{ "armv7l", EM_ARM },
	{ "386", EM_386 },
	{ "i686", EM_386 },
	{ "riscv64", EM_RISCV },
	{ "ppc64le", EM_PPC64 },
	{ "s390x", EM_S390 },
};

int
guest_binary_load(const char *path, struct guest_binary *binary, struct abx_error *err)
{
	auto_free char *folder = program_folder();
	uint8_t digest[sizeof(binary->digest) / 2];
	struct sha256_ctx hash;

	*binary =
	    (struct guest_binary){ .path = is_set(path) ? xstrdup(path) : xformat("%s/../local/abx-guest", folder) };
	if ((binary->bytes = read_file_at(AT_FDCWD, binary->path, BINARY_MAX, &binary->len)) == NULL)
		return error_errno(err, ABX_CONFIG, "cannot read the guest %s", binary->path);
	if (binary->len < sizeof(Elf64_Ehdr) || memcmp(binary->bytes, ELFMAG, SELFMAG) != 0)
		return error_set(err, ABX_CONFIG, "the guest %s is not a Linux program", binary->path);
	sha256_init(&hash);
	sha256_update(&hash, binary->len, (const uint8_t *)binary->bytes);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(binary->digest, sizeof(digest), digest);
	return 0;
}

void
guest_binary_release(struct guest_binary *binary)
{
	free_at(&binary->path);
	free_at(&binary->bytes);
}

int
guest_binary_check(const struct guest_binary *binary, const char *arch, const char *what, struct abx_error *err)
{
	const uint8_t *field = (const uint8_t *)binary->bytes + offsetof(Elf64_Ehdr, e_machine);
	int machine = binary->bytes[EI_DATA] == ELFDATA2MSB ? field[0] << 8 | field[1] : field[1] << 8 | field[0];
	const char *own = NULL;

	for (size_t i = 0; i < countof(architectures); i++) {
		if (architectures[i].machine == machine && streq(architectures[i].name, arch))
			return 0;
		if (architectures[i].machine == machine && own == NULL)
			own = architectures[i].name;
	}
	error_set(err, ABX_UNSUPPORTED, "%s is for the architecture %.40s, and abx's guest is for %s", what, arch,
	    own != NULL ? own : "another");
	return error_suggest(err,
	    "Build abx on %.40s, copy its libexec/abx/providers/local/abx-guest here, and name that file with "
	    "--opt guest=PATH.",
	    arch);
}

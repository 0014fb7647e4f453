#include "engine/manifest/version.h"

#include <ctype.h>

#include "epp/util.h"

#define PARTS_MAX 8

struct version {
	long parts[PARTS_MAX];
	int count;
	bool suffixed;
};

static bool
parse(const char *text, struct version *version)
{
	char *end;

	*version = (struct version){ 0 };
	text += strspn(text, " ");
	text += *text == 'v';
	if (!isdigit((unsigned char)*text))
		return false;
	do {
		version->parts[version->count++] = strtol(text, &end, 10);
		text = end + 1;
	} while (version->count < PARTS_MAX && *end == '.' && isdigit((unsigned char)*text));
	version->suffixed = end[strspn(end, " ")] != '\0';
	return true;
}

static int
compare_parts(const struct version *a, const struct version *b, int count)
{
	for (int i = 0; i < count; i++)
		if (a->parts[i] != b->parts[i])
			return a->parts[i] < b->parts[i] ? -1 : 1;
	return 0;
}

static int
meets(const struct version *have, const char *comparison)
{
	static const struct {
		const char *sign;
		bool below, equal, above;
	} operators[] = {
		{ ">=", false, true, true },
		{ "~=", false, true, true },
		{ "<=", true, true, false },
		{ "==", false, true, false },
		{ "!=", true, false, true },
		{ ">", false, false, true },
		{ "<", true, false, false },
	};
	struct version want;

	for (size_t i = 0; i < countof(operators); i++) {
		if (!has_prefix(comparison, operators[i].sign) || !parse(comparison + strlen(operators[i].sign), &want))
			continue;
		if (comparison[0] == '~' && compare_parts(have, &want, want.count - 1) != 0)
			return 0;

		int order = compare_parts(have, &want, PARTS_MAX);
		if (order == 0)
			order = want.suffixed - have->suffixed; /* 1.0-rc1 comes before 1.0 */
		return order < 0 ? operators[i].below : order == 0 ? operators[i].equal : operators[i].above;
	}
	return -1;
}

bool
version_valid(const char *version)
{
	struct version parsed;

	return parse(version, &parsed);
}

int
version_satisfies(const char *version, const char *spec)
{
	auto_free char *copy = xstrdup(spec);
	struct version have;
	int verdict = parse(version, &have) ? 1 : -1;

	for (char *rest = copy, *comparison; verdict == 1 && (comparison = strsep(&rest, ",")) != NULL;) {
		comparison += strspn(comparison, " ");
		if (*comparison != '\0')
			verdict = meets(&have, comparison);
	}
	return verdict;
}

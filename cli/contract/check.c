#include "cli/contract/check.h"

#include <bsd/stdlib.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/contract/rig.h"
#include "cli/interrupt.h"
#include "epp/redact.h"
#include "epp/text.h"

#define SHOWN_MAX 500
#define RETRY_PAUSE_MIN_MS 20

/* Long enough that a secret which begins in the part that is shown is there whole, and so is masked. */
#define PHRASE(format) \
	({ \
		char text_[16 * KIB]; \
		va_list args_; \
		va_start(args_, format); \
		vsnprintf(text_, sizeof(text_), format, args_); \
		va_end(args_); \
		fit_to_show(text_); \
	})

struct trial trial;

static char *
fit_to_show(const char *text)
{
	char *safe = redact(rig.secrets, text, strlen(text));

	if (strlen(safe) > SHOWN_MAX + strlen("..."))
		memcpy(safe + SHOWN_MAX - utf8_unfinished(safe, SHOWN_MAX), "...", sizeof("..."));
	return safe;
}

void
trial_begin(void)
{
	trial = (struct trial){ .exchange = js_array(), .kept = js_array() };
}

void
trial_end(void)
{
	free_at(&trial.detail);
	js_release(&trial.exchange);
	js_release(&trial.kept);
	strv_release(&trial.kept_bytes);
}

bool
trial_open(void)
{
	return trial.verdict == VERDICT_OPEN;
}

void
trial_fail(const char *format, ...)
{
	if (!trial_open())
		return;
	trial.verdict = VERDICT_FAILED;
	trial.detail = PHRASE(format);
}

void
trial_skip(const char *format, ...)
{
	if (!trial_open())
		return;
	trial.verdict = VERDICT_SKIPPED;
	trial.detail = PHRASE(format);
}

void
trial_note(const char *format, ...)
{
	auto_free char *line = trial_open() ? PHRASE(format) : NULL;

	if (line != NULL)
		js_append(trial.exchange, js_string(line));
}

void
trial_error(const struct abx_error *err)
{
	const char *number = error_kinds[err->code].code;

	trial_note("< error %s: %s", number, err->msg);
	if (interrupt_wait(0)) {
		trial_fail("the case ran out of time");
	} else if (!trial.tolerant || err->code == ABX_PROTOCOL || err->code == ABX_PROVIDER_DIED) {
		trial_fail("unexpected error %s: %s", number, err->msg);
	} else {
		trial.erred = true;
		trial.error = *err;
	}
}

json_object *
trial_keep(json_object *consumed)
{
	js_append(trial.kept, consumed);
	return consumed;
}

const char *
trial_format(const char *format, ...)
{
	char text[4 * KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return js_as_string(trial_keep(js_string(text)));
}

void
trial_pause(int ms)
{
	if (trial_open() && ms > 0 && interrupt_wait(ms))
		trial_fail("the case ran out of time");
}

bool
trial_may_retry(int64_t since_ms)
{
	int64_t waited_ms = monotonic_ms() - since_ms;

	if (waited_ms > (int64_t)rig.patience_s * 1000)
		return false;
	trial_pause(RETRY_PAUSE_MIN_MS + (int)(waited_ms / 8));
	return true;
}

void
check_error(bool erred, enum abx_code wanted, const char *what)
{
	CHECK(erred, "%s succeeded, and should fail with %s", what, error_kinds[wanted].code);
	CHECK(trial.error.code == wanted, "%s failed with %s, and should with %s", what,
	    error_kinds[trial.error.code].code, error_kinds[wanted].code);
}

const char *
member_text(json_object *object, const char *key)
{
	return js_as_text(js_get(object, key));
}

bool
member_is(json_object *object, const char *key, const char *text)
{
	return streq(member_text(object, key), text);
}

void
check_member(json_object *object, const char *key, const char *wanted)
{
	json_object *value = js_get(object, key);

	CHECK(member_is(object, key, wanted), "%s should be %s, but is %s", key,
	    js_is(value, json_type_string) ? js_print(trial_keep(js_string(wanted)), NULL) : wanted,
	    js_print(value, NULL));
}

size_t
count_with(json_object *array, const char *key, const char *text)
{
	size_t count = 0;

	js_foreach (item, array)
		count += member_is(item, key, text);
	return count;
}

void
check_bytes(struct js_bytes found, struct js_bytes wanted, const char *what)
{
	size_t same = 0;

	while (same < min_size(found.len, wanted.len) && found.data[same] == wanted.data[same])
		same++;
	CHECK(found.len == wanted.len, "%s should have %zu bytes, but has %zu", what, wanted.len, found.len);
	CHECK(same == wanted.len, "%s is wrong from byte %zu on", what, same);
}

struct js_bytes
trial_keep_bytes(struct buf *emptied)
{
	size_t len = emptied->len;
	char *data = buf_take(emptied);

	strv_push(&trial.kept_bytes, data);
	return (struct js_bytes){ data, len };
}

struct js_bytes
trial_noise(size_t len)
{
	struct buf noise = { 0 };

	arc4random_buf(buf_reserve(&noise, len), len);
	noise.len = len;
	for (size_t i = 0; i < min_size(len, UINT8_MAX + 1); i++)
		noise.data[i] = (char)i;
	return trial_keep_bytes(&noise);
}

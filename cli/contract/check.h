/*
 * The case that is under way.  Its first failure or skip settles it: from then on checks and requests do nothing and
 * give empty answers, so a case needs no error handling.  What they return lives until the case ends.
 */
#pragma once

#include "epp/js.h"

enum verdict { VERDICT_OPEN, VERDICT_FAILED, VERDICT_SKIPPED };

extern struct trial {
	enum verdict verdict;
	char *detail;
	bool fundamental;      /* the failure breaks plain EPP/1, whatever the case is about */
	json_object *exchange; /* lines that tell what was asked and answered */
	json_object *kept;
	struct strv kept_bytes;

	bool tolerant, erred;
	struct abx_error error; /* of the last FAILS that was true */
} trial;

void trial_begin(void);
void trial_end(void);
bool trial_open(void);

void trial_fail(const char *format, ...) printf_like(1);
void trial_skip(const char *format, ...) printf_like(1);

/* Add a line to the exchange.  Like the detail, it is cut short and has the secrets masked. */
void trial_note(const char *format, ...) printf_like(1);

/* What a request does with its error: fail the case, unless FAILS is asking. */
void trial_error(const struct abx_error *err);

json_object *trial_keep(json_object *consumed);
struct js_bytes trial_keep_bytes(struct buf *emptied);
const char *trial_format(const char *format, ...) printf_like(1);
void trial_pause(int ms);

#define CHECK(condition, ...) \
	do { \
		if (!(condition)) \
			trial_fail(__VA_ARGS__); \
	} while (0)

/* Whether the requests end in an error.  A provider that dies or breaks the protocol still fails the case. */
#define FAILS(requests) \
	({ \
		trial.tolerant = true; \
		trial.erred = false; \
		(void)(requests); \
		trial.tolerant = false; \
		trial.erred; \
	})

#define CHECK_ERROR(requests, wanted, what) check_error(FAILS(requests), wanted, what)

/* Try the condition until it holds, for as long as --patience allows. */
#define CHECK_SOON(condition, ...) \
	do { \
		int64_t since_ = monotonic_ms(); \
		while (trial_open() && !(condition)) \
			CHECK(trial_may_retry(since_), __VA_ARGS__); \
	} while (0)

bool trial_may_retry(int64_t since_ms);
void check_error(bool erred, enum abx_code wanted, const char *what);

/* A member as text: a string as it is, and anything else as JSON. */
const char *member_text(json_object *object, const char *key);
bool member_is(json_object *object, const char *key, const char *text);
void check_member(json_object *object, const char *key, const char *wanted);

/* How many items of an array have this member. */
size_t count_with(json_object *array, const char *key, const char *text);

void check_bytes(struct js_bytes found, struct js_bytes wanted, const char *what);

/* Bytes of every value, in an order that never repeats. */
struct js_bytes trial_noise(size_t len);

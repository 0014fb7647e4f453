/* Bytes as text: UTF-8, JSON string bodies, and text that is safe to show. */
#pragma once

#include "epp/buf.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool utf8_valid(const char *bytes, size_t len);

/* Append bytes, with U+FFFD for each one that is not UTF-8. */
void utf8_repair(struct buf *out, const char *bytes, size_t len);

/* How many bytes at the end begin a character that is not yet complete: 0 to 3. */
size_t utf8_unfinished(const char *bytes, size_t len);

/*
 * Append bytes as the inside of a JSON string, repaired as by utf8_repair.  U+0085, U+2028 and U+2029
 * are escaped too, because some SSE readers break lines at them.
 */
void text_escape(struct buf *out, const char *bytes, size_t len);

/* A copy without terminal escapes or control characters; each line break and tab becomes a space. */
char *text_printable(const char *bytes, size_t len);

/* Drop, in place, what a Windows editor adds: a byte order mark, and a CR before each LF.  Returns text. */
char *text_as_saved(char *text);

/* Append a word that sh will read back exactly, after a space unless it is the first. */
void text_add_shell_word(struct buf *words, const char *word);

/* Read one word, without its quoting, up to an unquoted character of stops.  The rest, or NULL if a quote is open. */
const char *text_read_word(const char *text, const char *stops, struct buf *word);

/* Parse all of text as a decimal integer. */
bool text_to_int(const char *text, int64_t *ret_value);

/* true, 1, yes and on, or their opposites, in any case. */
bool text_to_bool(const char *text, bool *ret_value);

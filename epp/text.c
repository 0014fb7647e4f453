#include "epp/text.h"

#include <ctype.h>
#include <endian.h>
#include <strings.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define ESCAPE_SLICE (16 * KIB)

static size_t
length_from_lead(unsigned char lead)
{
	if (lead < 0x80)
		return 1;
	if (lead < 0xc2 || lead > 0xf4)
		return 0;
	return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

/* The length of the character at the front of bytes, or 0 if there is none. */
static inline size_t
character_length(const char *bytes, size_t available)
{
	const unsigned char *s = (const unsigned char *)bytes;
	size_t len = length_from_lead(s[0]);

	if (len <= 1)
		return len;
	if (len > available)
		return 0;
	for (size_t i = 1; i < len; i++)
		if ((s[i] & 0xc0) != 0x80)
			return 0;

	bool overlong = (s[0] == 0xe0 && s[1] < 0xa0) || (s[0] == 0xf0 && s[1] < 0x90);
	bool out_of_range = (s[0] == 0xed && s[1] > 0x9f) || (s[0] == 0xf4 && s[1] > 0x8f);
	return overlong || out_of_range ? 0 : len;
}

static inline uint64_t
load_word(const char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return le64toh(word);
}

static size_t
valid_prefix(const char *bytes, size_t len)
{
	size_t at = 0, step = 1;

	while (at < len && step > 0) {
		bool ascii_word = len - at >= 8 && (load_word(bytes + at) & EACH_BYTE(0x80)) == 0;

		step = ascii_word ? 8 : character_length(bytes + at, len - at);
		at += step;
	}
	return at;
}

bool
utf8_valid(const char *bytes, size_t len)
{
	return valid_prefix(bytes, len) == len;
}

void
utf8_repair(struct buf *out, const char *bytes, size_t len)
{
	for (size_t at = 0; at < len; at++) {
		size_t good = valid_prefix(bytes + at, len - at);

		buf_add(out, bytes + at, good);
		at += good;
		if (at < len)
			buf_add_text(out, REPLACEMENT);
	}
}

size_t
utf8_unfinished(const char *bytes, size_t len)
{
	for (size_t back = 1; back <= 3 && back <= len; back++) {
		unsigned char byte = bytes[len - back];

		if ((byte & 0xc0) != 0x80)
			return length_from_lead(byte) > back ? back : 0;
	}
	return 0;
}

/* The lowest bit set marks the first byte that is a control, a quote, a backslash or not ASCII. */
static inline uint64_t
special_bytes(uint64_t word)
{
	uint64_t control = word - EACH_BYTE(0x20);
	uint64_t quote = (word ^ EACH_BYTE('"')) - EACH_BYTE(1);
	uint64_t backslash = (word ^ EACH_BYTE('\\')) - EACH_BYTE(1);

	return (control | quote | backslash | word) & EACH_BYTE(0x80);
}

static inline char *
escape_ascii(char *out, unsigned char byte)
{
	static const char letters[0x80] = {
		['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\b'] = 'b', ['\f'] = 'f'
	};

	if (letters[byte] != '\0') {
		*out++ = '\\';
		*out++ = letters[byte];
	} else if (byte < 0x20) {
		out = mempcpy(out, "\\u00", 4);
		*out++ = (char)('0' + (byte >> 4));
		*out++ = "0123456789abcdef"[byte & 15];
	} else {
		*out++ = (char)byte;
	}
	return out;
}

static inline char *
escape_wide(char *out, const char *character, size_t len)
{
	if (len == 0)
		return mempcpy(out, REPLACEMENT, 3);
	if (len == 2 && memcmp(character, "\xc2\x85", 2) == 0)
		return mempcpy(out, "\\u0085", 6);
	if (len == 3 && memcmp(character, "\xe2\x80", 2) == 0 && (character[2] & 0xfe) == 0xa8)
		return mempcpy(out, character[2] & 1 ? "\\u2029" : "\\u2028", 6);
	for (size_t i = 0; i < len; i++)
		*out++ = character[i];
	return out;
}

void
text_escape(struct buf *buf, const char *bytes, size_t len)
{
	size_t at = 0;

	/* Room for the worst case is reserved a slice at a time, so that memory follows the real size. */
	while (at < len) {
		size_t stop = min_size(len, at + ESCAPE_SLICE);
		char *out = buf_reserve(buf, 6 * (stop - at) + 16);

		while (at < stop) {
			if (stop - at >= 8) {
				uint64_t special = special_bytes(load_word(bytes + at));

				memcpy(out, bytes + at, 8);
				if (special == 0) {
					at += 8;
					out += 8;
					continue;
				}
				at += __builtin_ctzll(special) / 8;
				out += __builtin_ctzll(special) / 8;
			}
			if ((unsigned char)bytes[at] < 0x80) {
				out = escape_ascii(out, bytes[at++]);
				continue;
			}
			do {
				size_t width = character_length(bytes + at, len - at);

				out = escape_wide(out, bytes + at, width);
				at += width > 0 ? width : 1;
			} while (at < stop && (unsigned char)bytes[at] >= 0x80);
		}
		buf->len = out - buf->data;
	}
}

/* The last byte of the terminal escape sequence that starts at s. */
static const unsigned char *
escape_sequence_end(const unsigned char *s, const unsigned char *end)
{
	if (end - s < 2 || s[1] != '[')
		return s;
	for (s += 2; s < end && *s >= 0x20 && *s < 0x40;)
		s++;
	return s < end ? s : end - 1;
}

char *
text_printable(const char *bytes, size_t len)
{
	auto_buf struct buf valid = { 0 };
	struct buf out = { 0 };

	utf8_repair(&valid, bytes, len);

	const unsigned char *s = (const unsigned char *)buf_text(&valid), *end = s + valid.len;
	for (; s < end; s++) {
		if (*s == 0x1b)
			s = escape_sequence_end(s, end);
		else if (*s == 0xc2 && s[1] < 0xa0) /* a C1 control */
			s++;
		else if (*s == '\n' || *s == '\t')
			buf_add(&out, " ", 1);
		else if (*s >= 0x20 && *s != 0x7f)
			buf_add(&out, s, 1);
	}
	return buf_take(&out);
}

bool
text_to_int(const char *text, int64_t *ret_value)
{
	char *end;

	errno = 0;
	*ret_value = strtoll(text, &end, 10);
	return errno == 0 && end != text && *end == '\0' && !isspace((unsigned char)text[0]);
}

bool
text_to_bool(const char *text, bool *ret_value)
{
	static const char *const words[] = { "false", "true", "0", "1", "no", "yes", "off", "on" };

	for (size_t i = 0; i < countof(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*ret_value = i % 2 == 1;
			return true;
		}
	}
	return false;
}

char *
text_as_saved(char *text)
{
	char *end = text;

	for (const char *from = has_prefix(text, "\xef\xbb\xbf") ? text + 3 : text; *from != '\0'; from++)
		if (from[0] != '\r' || from[1] != '\n')
			*end++ = *from;
	*end = '\0';
	return text;
}

#define SHELL_PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%"

void
text_add_shell_word(struct buf *words, const char *word)
{
	buf_add_text(words, words->len > 0 ? " " : "");
	if (is_set(word) && word[strspn(word, SHELL_PLAIN)] == '\0') {
		buf_add_text(words, word);
		return;
	}
	buf_add_text(words, "'");
	for (const char *quote; (quote = strchr(word, '\'')) != NULL; word = quote + 1)
		buf_printf(words, "%.*s'\\''", (int)(quote - word), word);
	buf_printf(words, "%s'", word);
}

const char *
text_read_word(const char *text, const char *stops, struct buf *word)
{
	char quote = '\0';

	word->len = 0;
	for (; *text != '\0' && (quote != '\0' || strchr(stops, *text) == NULL); text++) {
		if (*text == quote) {
			quote = '\0';
		} else if (quote == '\0' && (*text == '\'' || *text == '"')) {
			quote = *text;
		} else {
			if (*text == '\\' && (quote == '\0' || (quote == '"' && (text[1] == '"' || text[1] == '\\'))))
				text++;
			if (*text == '\0')
				return NULL;
			buf_add(word, text, 1);
		}
	}
	return quote == '\0' ? text : NULL;
}

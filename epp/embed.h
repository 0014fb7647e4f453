#pragma once

/* Define symbol as a string that holds a file of the source tree. */
#define EMBED(symbol, path) \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

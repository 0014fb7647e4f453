# Only tests/fuzz/run can build this.  The code that fetches a source is left out on purpose.
EXTRA_PROGRAMS += tests/fuzz/fuzzer
EXTRA_DIST += tests/fuzz/run
tests_fuzz_fuzzer_SOURCES = tests/fuzz/frames.c tests/fuzz/fuzz.h tests/fuzz/main.c tests/fuzz/texts.c \
	tests/fuzz/gateway.c cli/e2b/gunzip.c cli/e2b/multipart.c cli/e2b/request.c \
	cli/settings/dotenv.c cli/mcp/jsonc.c cli/install/source.c engine/api/argv.c engine/state/record.c engine/manifest/schema.c engine/manifest/schema_check.c engine/manifest/value.c
tests_fuzz_fuzzer_LDFLAGS = -fsanitize=fuzzer -no-pie -Wl,--unresolved-symbols=ignore-all \
	-Wl,--wrap=watcher_want,--wrap=cloud_await,--wrap=cloud_read
tests_fuzz_fuzzer_LDADD = plugins/guest/libguest.a $(envd_libs) $(BSD_LIBS) $(COMPRESSION_LIBS) -lm

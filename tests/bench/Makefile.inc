bench_programs = tests/bench/plugin tests/bench/stopwatch
EXTRA_PROGRAMS = $(bench_programs)
CLEANFILES += $(bench_programs)

tests_bench_plugin_SOURCES = tests/bench/plugin.c
tests_bench_plugin_LDADD = $(epp_libs) $(BSD_LIBS)
tests_bench_stopwatch_SOURCES = tests/bench/client.c tests/bench/client.h tests/bench/stopwatch.c
tests_bench_stopwatch_LDADD = $(home_libs)

EXTRA_DIST += tests/bench/abx-provider.toml tests/bench/baseline.mjs tests/bench/summary.lua \
	$(wildcard $(srcdir)/tests/bench/*.py)

# make bench [ROWS="relay create"]
.PHONY: bench
bench: all $(bench_programs)
	@/usr/bin/python3 -B $(srcdir)/tests/bench/bench.py $(abs_builddir) $(ROWS)

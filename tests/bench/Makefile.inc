bench_programs = tests/bench/plugin tests/bench/stopwatch
EXTRA_PROGRAMS = $(bench_programs)
CLEANFILES += $(bench_programs)

tests_bench_plugin_SOURCES = tests/bench/plugin.c
tests_bench_plugin_LDADD = $(epp_libs) $(BSD_LIBS)
tests_bench_stopwatch_SOURCES = tests/bench/client.c tests/bench/client.h tests/bench/stopwatch.c
tests_bench_stopwatch_LDADD = $(home_libs)

EXTRA_DIST += tests/bench/abx-provider.toml tests/bench/baseline.mjs tests/bench/instant_e2b.mjs \
	tests/bench/summary.lua \
	$(wildcard $(srcdir)/tests/bench/*.py)

tests/bench/venv/installed: $(srcdir)/tests/e2e/clients/requirements.txt
	$(AM_V_GEN)/usr/bin/python3 -m venv $(@D) && $(@D)/bin/pip install --quiet --constraint $< e2b && touch $@

# make bench [ROWS="relay create"]
.PHONY: bench
bench: all $(bench_programs) $(if $(filter cloud,$(or $(ROWS),cloud)),tests/bench/venv/installed)
	@/usr/bin/python3 -B $(srcdir)/tests/bench/bench.py $(abs_builddir) $(ROWS)

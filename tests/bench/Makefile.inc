bench_programs = tests/bench/floor tests/bench/hops tests/bench/plugin tests/bench/stopwatch
EXTRA_PROGRAMS = $(bench_programs)
CLEANFILES += $(bench_programs)

tests_bench_floor_SOURCES = tests/bench/floor.c
tests_bench_floor_LDADD = $(epp_libs)
tests_bench_hops_SOURCES = tests/bench/hops.c
tests_bench_hops_LDADD = $(epp_libs) $(BSD_LIBS)
tests_bench_plugin_SOURCES = tests/bench/plugin.c
tests_bench_plugin_LDADD = $(epp_libs) $(BSD_LIBS)
tests_bench_stopwatch_SOURCES = tests/bench/client.c tests/bench/client.h tests/bench/stopwatch.c
tests_bench_stopwatch_LDADD = $(home_libs)

bench_peer_lists = tests/bench/peers/requirements.txt tests/bench/peers/package.json tests/bench/peers/package-lock.json
EXTRA_DIST += tests/bench/abx-provider.toml $(wildcard $(srcdir)/tests/bench/*.mjs) \
	tests/bench/summary.lua $(bench_peer_lists) \
	$(wildcard $(srcdir)/tests/bench/*.py)

tests/bench/venv/installed: $(srcdir)/tests/e2e/clients/requirements.txt
	$(AM_V_GEN)/usr/bin/python3 -m venv $(@D) && $(@D)/bin/pip install --quiet --constraint $< e2b && touch $@

tests/bench/npm/installed: $(srcdir)/tests/e2e/clients/package.json $(srcdir)/tests/e2e/clients/package-lock.json
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $^ $(@D) && npm ci --prefix $(@D) --ignore-scripts --silent && touch $@

tests/bench/peers/installed: $(bench_peer_lists)
	$(AM_V_GEN)/usr/bin/python3 -m venv $(@D)/venv && $(@D)/venv/bin/pip install --quiet --requirement $< && \
		$(MKDIR_P) $(@D)/npm && cp $^ $(@D)/npm && npm ci --prefix $(@D)/npm --ignore-scripts --silent && touch $@

# make bench [ROWS="relay create"]
.PHONY: bench
bench: all $(bench_programs) $(if $(filter cloud gateway,$(or $(ROWS),cloud)),tests/bench/venv/installed) \
	$(if $(filter opensandbox daytona vercel,$(or $(ROWS),opensandbox)),tests/bench/npm/installed) \
	$(if $(filter peers,$(or $(ROWS),peers)),tests/bench/peers/installed)
	@/usr/bin/python3 -B $(srcdir)/tests/bench/bench.py $(abs_builddir) $(ROWS)

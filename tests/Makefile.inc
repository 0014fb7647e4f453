# `make check` runs both suites.  To pick tests: make check-e2e PYTEST_FLAGS='-k timeout'.
PYTHON = /usr/bin/python3
PYTEST_FLAGS =
# Twice the cores, because the tests spend much of their time waiting.
PYTEST_WORKERS = $$((2 * $$(nproc)))

check-local: check-unit check-e2e
.PHONY: check-unit check-e2e

if HAVE_CRITERION
check_PROGRAMS = tests/unit/units
tests_unit_units_SOURCES = \
	tests/unit/support.c tests/unit/support.h \
	tests/unit/test_argv.c \
	tests/unit/test_base64.c \
	tests/unit/test_buf.c \
	tests/unit/test_digest.c \
	tests/unit/test_error.c \
	tests/unit/test_js.c \
	tests/unit/test_js_read.c \
	tests/unit/test_manifest.c \
	tests/unit/test_mux.c \
	tests/unit/test_protocol.c \
	tests/unit/test_schema.c \
	tests/unit/test_settings.c cli/path.c cli/rewrite.c \
	cli/settings/dotenv.c cli/settings/settings.c cli/settings/toml_edit.c \
	tests/unit/test_tar.c \
	tests/unit/test_text.c \
	tests/unit/test_tree.c \
	tests/unit/test_util.c \
	tests/unit/test_version.c
tests_unit_units_LDADD = plugins/guest/libguest.a $(home_libs) $(CRITERION_LIBS)

# Criterion overlooks the exit status with which LeakSanitizer ends a test, but not an abort.
check-unit: tests/unit/units
	$(AM_V_at)ASAN_OPTIONS=abort_on_error=1 tests/unit/units
else
check-unit:
	@echo "SKIPPED the unit tests: configure did not find Criterion"; test "$$CI" != true
endif

check-e2e: all-am
	$(AM_V_at)ABX_BUILD='$(abs_builddir)' $(PYTHON) -B -m pytest -q '$(abs_srcdir)/tests/e2e' \
		--numprocesses $(PYTEST_WORKERS) --dist loadfile $(PYTEST_FLAGS)

EXTRA_DIST += tests/e2e tests/fixtures

dist-hook:
	find '$(distdir)/tests' -name __pycache__ -prune -exec rm -rf {} +

include tests/bench/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/heavy/Makefile.inc

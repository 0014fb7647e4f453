EXTRA_DIST += tests/heavy/boot tests/heavy/init tests/heavy/test_cgroup_v2.py

.PHONY: check-heavy clean-heavy
check-heavy: all
	@$(srcdir)/tests/heavy/boot $(builddir)
	@ABX_TEST_TASKS=100 $(MAKE) --no-print-directory check-e2e PYTEST_FLAGS='-k tasks_run_at_once'

distclean-local: clean-heavy
clean-heavy:
	rm -rf tests/heavy/vm

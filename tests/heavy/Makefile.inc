EXTRA_DIST += tests/heavy/boot tests/heavy/cluster tests/heavy/init tests/heavy/system tests/heavy/test_cgroup_v2.py \
	tests/heavy/threads tests/heavy/under_apparmor.py tests/heavy/under_systemd.py

heavy_parts = vm cluster faults threads system fuzz
.PHONY: check-heavy $(heavy_parts:%=check-heavy-%) clean-heavy

# One after the other: each wants the whole machine.
check-heavy:
	@set -e; for part in $(heavy_parts); do $(MAKE) --no-print-directory check-heavy-$$part; done

check-heavy-vm: all
	@$(srcdir)/tests/heavy/boot $(builddir)

check-heavy-cluster: all
	@$(srcdir)/tests/heavy/cluster/run $(builddir) $(PYTEST_FLAGS)

check-heavy-faults: all
	@ABX_HEAVY=1 ABX_TEST_TASKS=100 $(MAKE) --no-print-directory check-e2e \
		PYTEST_FLAGS='-rP -k "test_chaos or test_torture or test_clients or tasks_run_at_once"'

check-heavy-threads: all
	@$(srcdir)/tests/heavy/threads $(builddir)

check-heavy-system: all
	@$(srcdir)/tests/heavy/system $(builddir)

check-heavy-fuzz:
	@$(srcdir)/tests/fuzz/run $(builddir)

distclean-local: clean-heavy
clean-heavy:
	rm -rf tests/fuzz/work tests/heavy/kubernetes tests/heavy/trees tests/heavy/tsan tests/heavy/vm

EXTRA_DIST += tests/heavy/boot tests/heavy/init tests/heavy/test_cgroup_v2.py tests/heavy/cluster

.PHONY: check-heavy check-heavy-vm check-heavy-cluster clean-heavy
# One after the other: each wants the whole machine.
check-heavy: check-heavy-vm
	@ABX_TEST_TASKS=100 $(MAKE) --no-print-directory check-e2e PYTEST_FLAGS='-k tasks_run_at_once'
	@$(MAKE) --no-print-directory check-heavy-cluster

check-heavy-vm: all
	@$(srcdir)/tests/heavy/boot $(builddir)

check-heavy-cluster: all
	@$(srcdir)/tests/heavy/cluster/run $(builddir) $(PYTEST_FLAGS)

distclean-local: clean-heavy
clean-heavy:
	rm -rf tests/heavy/vm tests/heavy/kubernetes

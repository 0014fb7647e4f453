EXTRA_DIST += tests/heavy/boot tests/heavy/init tests/heavy/test_cgroup_v2.py

.PHONY: check-heavy clean-heavy
check-heavy: all
	@$(srcdir)/tests/heavy/boot $(builddir)

distclean-local: clean-heavy
clean-heavy:
	rm -rf tests/heavy/vm

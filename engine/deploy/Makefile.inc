# The systemd units, the AppArmor profile and the Debian package.
systemunitdir = $(prefix)/lib/systemd/system
userunitdir = $(prefix)/lib/systemd/user
systemunit_DATA = lib/systemd/system/abx@.service lib/systemd/system/abx@.socket \
	lib/systemd/system/abx-sandboxes@.service lib/systemd/system/abx-prune@.service lib/systemd/system/abx-prune@.timer
userunit_DATA = lib/systemd/user/abx.service lib/systemd/user/abx.socket lib/systemd/user/abx-sandboxes.service \
	lib/systemd/user/abx-prune.service lib/systemd/user/abx-prune.timer
pkgdata_DATA = lib/abx.apparmor
dist_pkgdata_DATA = engine/deploy/cloud-only.conf
CLEANFILES += $(systemunit_DATA) $(userunit_DATA) $(pkgdata_DATA) abx_*.deb
EXTRA_DIST += $(wildcard $(srcdir)/engine/deploy/*.in) engine/deploy/make-deb engine/deploy/user-unit.sed

fill_in_folders = $(MKDIR_P) $(@D) && \
	sed -e 's|[@]bindir@|$(bindir)|; s|[@]pkglibexecdir@|$(pkglibexecdir)|; s|[@]sysconfdir@|$(sysconfdir)|'
make_user_unit = $(fill_in_folders) -f $(srcdir)/engine/deploy/user-unit.sed $< >$@

lib/abx.apparmor: engine/deploy/abx.apparmor.in Makefile
	$(AM_V_GEN)$(fill_in_folders) $< >$@
lib/systemd/system/%: engine/deploy/%.in Makefile
	$(AM_V_GEN)$(fill_in_folders) $< >$@
lib/systemd/user/%.service: engine/deploy/%@.service.in engine/deploy/user-unit.sed Makefile
	$(AM_V_GEN)$(make_user_unit)
lib/systemd/user/%.socket: engine/deploy/%@.socket.in engine/deploy/user-unit.sed Makefile
	$(AM_V_GEN)$(make_user_unit)
lib/systemd/user/%.timer: engine/deploy/%@.timer.in engine/deploy/user-unit.sed Makefile
	$(AM_V_GEN)$(make_user_unit)

.PHONY: deb
deb: dist-gzip
	$(srcdir)/engine/deploy/make-deb $(distdir).tar.gz $(VERSION)

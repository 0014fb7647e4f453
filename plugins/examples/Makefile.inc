# What `abx provider new` copies.
example_files = \
	c/Makefile c/abx-provider.toml c/command.c c/files.c c/provider.c c/sandbox.c c/sandbox.h \
	go/Makefile go/abx-provider.toml go/epp.go go/go.mod go/provider.go \
	node/abx-provider.toml node/provider.mjs \
	python/abx-provider.toml python/epp.py python/provider.py \
	sh/abx-provider.toml sh/provider.sh \
	watchdog.sh
EXTRA_DIST += $(example_files:%=plugins/examples/%)
CLEANFILES += examples.stamp $(example_files:%=libexec/abx/examples/%)

copy_examples = for file in $(example_files); do \
	$(MKDIR_P) "$$(dirname "$$to/$$file")" && $(INSTALL_DATA) "$(srcdir)/plugins/examples/$$file" "$$to/$$file" || exit; done

noinst_DATA += examples.stamp
examples.stamp: $(example_files:%=plugins/examples/%)
	$(AM_V_GEN)to=libexec/abx/examples; $(copy_examples); touch $@

install-data-local:
	$(AM_V_at)to='$(DESTDIR)$(pkglibexecdir)/examples'; $(copy_examples)

uninstall-local:
	rm -rf '$(DESTDIR)$(pkglibexecdir)/examples'

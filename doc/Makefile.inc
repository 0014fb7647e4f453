# Each page of the manual is also a man page: cli.md with all of --help is abx(1), and NAME.md is abx-NAME(7).
dist_doc_DATA = doc/openapi.yaml

if HAVE_LOWDOWN
guides = $(filter-out cli,$(basename $(notdir $(wildcard $(srcdir)/doc/*.md))))
man1_MANS = man/abx.1
man7_MANS = $(guides:%=man/abx-%.7)
CLEANFILES += $(man1_MANS) $(man7_MANS)

# markdown_to_man NAME SECTION
markdown_to_man = sed -E -e '1s/^\# (.*)/\# NAME\n\n$(1) - \1\n\n\# DESCRIPTION/' -f $(srcdir)/doc/man.sed | \
	$(LOWDOWN) -s -Tman --out-no-smarty -M title=$(1) -M section=$(2) -M source='$(PACKAGE_STRING)' -M volume=abx | \
	sed -e '/^\.TH/a .nr HY 0' -e '/^\.TH/a .nh' -e '/^\.TH/a .ad l'

man/abx.1: doc/cli.md doc/man.sed libexec/abx/abx-cli$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { cat $<; printf '\n\043\043 Every command\n'; libexec/abx/abx-cli --help-all; } | \
		$(call markdown_to_man,abx,1) >$@
man/abx-%.7: doc/%.md doc/man.sed
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $< | $(call markdown_to_man,abx-$*,7) >$@
endif

hybriddir = $(pkglibexecdir)/hosts/hybrid
hybrid_PROGRAMS = libexec/abx/hosts/hybrid/abx-envd
hybrid_DATA = libexec/abx/hosts/hybrid/abx-provider.toml
EXTRA_DIST += plugins/hybrid/abx-provider.toml
CLEANFILES += $(hybrid_DATA)

$(hybrid_DATA): plugins/hybrid/abx-provider.toml
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $< $@

libexec_abx_hosts_hybrid_abx_envd_SOURCES = plugins/hybrid/provider.c
libexec_abx_hosts_hybrid_abx_envd_LDADD = $(envd_libs)

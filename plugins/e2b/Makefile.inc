e2bdir = $(providerdir)/e2b
e2b_PROGRAMS = libexec/abx/providers/e2b/abx-e2b
e2b_DATA = libexec/abx/providers/e2b/abx-provider.toml
EXTRA_DIST += plugins/e2b/abx-provider.toml
CLEANFILES += $(e2b_DATA)

libexec_abx_providers_e2b_abx_e2b_SOURCES = \
	plugins/e2b/dockerfile.c plugins/e2b/dockerfile.h \
	plugins/e2b/layer.c plugins/e2b/layer.h \
	plugins/e2b/template.c plugins/e2b/template.h \
	plugins/e2b/provider.c
libexec_abx_providers_e2b_abx_e2b_LDADD = $(envd_libs)

cubesandboxdir = $(providerdir)/cubesandbox
cubesandbox_PROGRAMS = libexec/abx/providers/cubesandbox/abx-cubesandbox
cubesandbox_DATA = libexec/abx/providers/cubesandbox/abx-provider.toml
EXTRA_DIST += plugins/cubesandbox/abx-provider.toml
CLEANFILES += $(cubesandbox_DATA)

libexec_abx_providers_cubesandbox_abx_cubesandbox_SOURCES = \
	plugins/cubesandbox/provider.c \
	plugins/cubesandbox/template.c plugins/cubesandbox/template.h
libexec_abx_providers_cubesandbox_abx_cubesandbox_LDADD = $(envd_libs)

opensandboxdir = $(providerdir)/opensandbox
opensandbox_PROGRAMS = libexec/abx/providers/opensandbox/abx-opensandbox
opensandbox_DATA = libexec/abx/providers/opensandbox/abx-provider.toml
EXTRA_DIST += plugins/opensandbox/abx-provider.toml
CLEANFILES += $(opensandbox_DATA)

libexec_abx_providers_opensandbox_abx_opensandbox_SOURCES = \
	plugins/opensandbox/code.c plugins/opensandbox/code.h \
	plugins/opensandbox/create.c plugins/opensandbox/create.h \
	plugins/opensandbox/driver.c plugins/opensandbox/driver.h \
	plugins/opensandbox/execd.c plugins/opensandbox/execd.h \
	plugins/opensandbox/provider.c \
	plugins/opensandbox/sandbox.c plugins/opensandbox/sandbox.h \
	plugins/opensandbox/server.c plugins/opensandbox/server.h \
	plugins/opensandbox/snapshot.c plugins/opensandbox/snapshot.h \
	plugins/opensandbox/template.c plugins/opensandbox/template.h \
	plugins/opensandbox/terminal.c plugins/opensandbox/terminal.h
libexec_abx_providers_opensandbox_abx_opensandbox_LDADD = $(cloud_libs)

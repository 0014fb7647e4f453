hetznerdir = $(providerdir)/hetzner
hetzner_PROGRAMS = libexec/abx/providers/hetzner/abx-hetzner
hetzner_DATA = libexec/abx/providers/hetzner/abx-provider.toml
EXTRA_DIST += plugins/hetzner/abx-provider.toml
CLEANFILES += $(hetzner_DATA)

libexec_abx_providers_hetzner_abx_hetzner_SOURCES = \
	plugins/hetzner/api.c plugins/hetzner/api.h \
	plugins/hetzner/create.c plugins/hetzner/create.h \
	plugins/hetzner/folder.c plugins/hetzner/folder.h \
	plugins/hetzner/plan.c plugins/hetzner/plan.h \
	plugins/hetzner/provider.c \
	plugins/hetzner/sandbox.c plugins/hetzner/sandbox.h \
	plugins/hetzner/server.c plugins/hetzner/server.h \
	plugins/hetzner/shell.c plugins/hetzner/shell.h \
	plugins/hetzner/snapshot.c plugins/hetzner/snapshot.h
libexec_abx_providers_hetzner_abx_hetzner_LDADD = plugins/ssh/libremote.a plugins/guest/libguest.a $(cloud_libs)

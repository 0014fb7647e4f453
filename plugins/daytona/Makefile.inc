daytonadir = $(providerdir)/daytona
daytona_PROGRAMS = libexec/abx/providers/daytona/abx-daytona
daytona_DATA = libexec/abx/providers/daytona/abx-provider.toml
EXTRA_DIST += plugins/daytona/abx-provider.toml
CLEANFILES += $(daytona_DATA)

libexec_abx_providers_daytona_abx_daytona_SOURCES = \
	plugins/daytona/api.c plugins/daytona/api.h \
	plugins/daytona/snapshots.c plugins/daytona/snapshots.h \
	plugins/daytona/toolbox.c plugins/daytona/toolbox.h \
	plugins/daytona/provider.c
libexec_abx_providers_daytona_abx_daytona_LDADD = $(cloud_libs)

daytonadir = $(providerdir)/daytona
daytona_PROGRAMS = libexec/abx/providers/daytona/abx-daytona
daytona_DATA = libexec/abx/providers/daytona/abx-provider.toml
EXTRA_DIST += plugins/daytona/abx-provider.toml plugins/daytona/job.sh
CLEANFILES += $(daytona_DATA) plugins/daytona/job.min

libexec_abx_providers_daytona_abx_daytona_SOURCES = \
	plugins/daytona/api.c plugins/daytona/api.h \
	plugins/daytona/job.c plugins/daytona/job.h \
	plugins/daytona/snapshots.c plugins/daytona/snapshots.h \
	plugins/daytona/toolbox.c plugins/daytona/toolbox.h \
	plugins/daytona/provider.c
libexec_abx_providers_daytona_abx_daytona_LDADD = $(cloud_libs)

daytona_script_object = plugins/daytona/job.o
$(daytona_script_object): plugins/daytona/job.min

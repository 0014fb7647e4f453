verceldir = $(providerdir)/vercel
vercel_PROGRAMS = libexec/abx/providers/vercel/abx-vercel
vercel_DATA = libexec/abx/providers/vercel/abx-provider.toml
EXTRA_DIST += plugins/vercel/abx-provider.toml
CLEANFILES += $(vercel_DATA)

libexec_abx_providers_vercel_abx_vercel_SOURCES = \
	plugins/vercel/api.c plugins/vercel/api.h \
	plugins/vercel/session.c plugins/vercel/session.h \
	plugins/vercel/snapshots.c plugins/vercel/snapshots.h \
	plugins/vercel/provider.c
libexec_abx_providers_vercel_abx_vercel_LDADD = $(cloud_libs) $(ARCHIVE_LIBS)

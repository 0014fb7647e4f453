dockerdir = $(providerdir)/docker
docker_PROGRAMS = libexec/abx/providers/docker/abx-docker
docker_DATA = libexec/abx/providers/docker/abx-provider.toml
EXTRA_DIST += plugins/docker/abx-provider.toml
CLEANFILES += $(docker_DATA)

libexec_abx_providers_docker_abx_docker_SOURCES = \
	plugins/docker/create.c plugins/docker/create.h \
	plugins/docker/daemon.c plugins/docker/daemon.h \
	plugins/docker/errand.c plugins/docker/errand.h \
	plugins/docker/exec.c plugins/docker/exec.h \
	plugins/docker/image.c plugins/docker/image.h \
	plugins/docker/network.c plugins/docker/network.h \
	plugins/docker/sandbox.c plugins/docker/sandbox.h \
	plugins/docker/snapshot.c plugins/docker/snapshot.h \
	plugins/docker/state.c plugins/docker/state.h \
	plugins/docker/upkeep.c plugins/docker/upkeep.h \
	plugins/docker/volume.c plugins/docker/volume.h \
	plugins/docker/provider.c
libexec_abx_providers_docker_abx_docker_LDADD = plugins/guest/libguest.a $(cloud_libs)

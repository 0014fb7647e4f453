# What the guest, the keeper and the providers that use a guest share.
noinst_LIBRARIES += plugins/guest/libguest.a
plugins_guest_libguest_a_SOURCES = \
	plugins/guest/binary.c plugins/guest/binary.h \
	plugins/guest/gate.c plugins/guest/gate.h \
	plugins/guest/link.c plugins/guest/link.h \
	plugins/guest/mux.c plugins/guest/mux.h \
	plugins/guest/outbox.c plugins/guest/outbox.h \
	plugins/guest/page.c plugins/guest/page.h \
	plugins/guest/outpost.c plugins/guest/outpost.h \
	plugins/guest/passwd.c plugins/guest/passwd.h \
	plugins/guest/poller.c plugins/guest/poller.h \
	plugins/guest/proctree.c plugins/guest/proctree.h \
	plugins/guest/range.c plugins/guest/range.h \
	plugins/guest/relay.c plugins/guest/relay.h \
	plugins/guest/spawn.c plugins/guest/spawn.h \
	plugins/guest/stream.c plugins/guest/stream.h \
	plugins/guest/tether.c plugins/guest/tether.h \
	plugins/guest/tether_process.c plugins/guest/tether_process.h \
	plugins/guest/tunnel.c plugins/guest/tunnel.h \
	plugins/guest/uplink.c plugins/guest/uplink.h
guest_libs = plugins/guest/libguest.a $(epp_libs)

localdir = $(providerdir)/local
local_PROGRAMS = libexec/abx/providers/local/abx-local libexec/abx/providers/local/abx-keeper \
	libexec/abx/providers/local/abx-guest libexec/abx/providers/local/abx-nursery libexec/abx/providers/local/abx-layer
local_DATA = libexec/abx/providers/local/abx-provider.toml
EXTRA_DIST += plugins/local/abx-provider.toml
CLEANFILES += $(local_DATA)

libexec/abx/providers/%/abx-provider.toml: plugins/%/abx-provider.toml
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $< $@

noinst_LIBRARIES += plugins/local/liblocal.a
plugins_local_liblocal_a_SOURCES = \
	plugins/local/ids.c plugins/local/ids.h \
	plugins/local/sibling.c plugins/local/sibling.h \
	plugins/local/spec.h \
	plugins/local/state.c plugins/local/state.h \
	plugins/local/store.c plugins/local/store.h
local_libs = plugins/local/liblocal.a $(guest_libs)

libexec_abx_providers_local_abx_local_SOURCES = \
	plugins/local/creator.c plugins/local/creator.h \
	plugins/local/doctor.c plugins/local/doctor.h \
	plugins/local/filter.c plugins/local/filter.h \
	plugins/local/provider.c \
	plugins/local/snapshots.c plugins/local/snapshots.h \
	plugins/local/spares.c plugins/local/spares.h
# Every program in local's folder is static: the provider ssh copies them to machines that have none of our libraries.
libexec_abx_providers_local_abx_local_LDFLAGS = $(AM_LDFLAGS) $(STATIC_LDFLAGS) -Wl,--gc-sections
libexec_abx_providers_local_abx_local_LDADD = $(local_libs) $(SECCOMP_LIBS)

# There is a keeper and a guest for every sandbox: static, they start faster and own fewer pages.
libexec_abx_providers_local_abx_keeper_SOURCES = \
	plugins/local/cgroup.c plugins/local/cgroup.h \
	plugins/local/firewall.c plugins/local/firewall.h \
	plugins/local/freezer.c plugins/local/freezer.h \
	plugins/local/helper.c plugins/local/helper.h \
	plugins/local/jail.c plugins/local/jail.h \
	plugins/local/keeper.c \
	plugins/local/network.c plugins/local/network.h \
	plugins/local/overlay.c plugins/local/overlay.h \
	plugins/local/rootfs.c plugins/local/rootfs.h
libexec_abx_providers_local_abx_keeper_LDFLAGS = $(AM_LDFLAGS) $(STATIC_LDFLAGS) -Wl,--gc-sections
libexec_abx_providers_local_abx_keeper_LDADD = $(local_libs)

libexec_abx_providers_local_abx_nursery_SOURCES = \
	plugins/local/cgroup.c plugins/local/nursery.c
libexec_abx_providers_local_abx_nursery_LDFLAGS = $(AM_LDFLAGS) $(STATIC_LDFLAGS) -Wl,--gc-sections
libexec_abx_providers_local_abx_nursery_LDADD = $(local_libs)

libexec_abx_providers_local_abx_layer_SOURCES = \
	plugins/local/graft.c plugins/local/graft.h \
	plugins/local/image.c plugins/local/image.h \
	plugins/local/layer.c \
	plugins/local/unpack.c plugins/local/unpack.h
libexec_abx_providers_local_abx_layer_LDFLAGS = $(AM_LDFLAGS) $(STATIC_LDFLAGS) -Wl,--gc-sections
libexec_abx_providers_local_abx_layer_LDADD = $(local_libs) $(COMPRESSION_LIBS) -lbz2

libexec_abx_providers_local_abx_guest_SOURCES = \
	plugins/guest/backlog.c plugins/guest/backlog.h \
	plugins/guest/bridge.c plugins/guest/bridge.h \
	plugins/guest/caller.c plugins/guest/caller.h \
	plugins/guest/code.c plugins/guest/code.h \
	plugins/guest/container.c plugins/guest/container.h \
	plugins/guest/context.c plugins/guest/context.h \
	plugins/guest/kernel.c plugins/guest/kernel.h \
	plugins/guest/language.c plugins/guest/language.h \
	plugins/guest/command.c plugins/guest/command.h \
	plugins/guest/entries.c plugins/guest/files.c plugins/guest/files.h \
	plugins/guest/fence.c plugins/guest/fence.h \
	plugins/guest/nft.c plugins/guest/nft.h \
	plugins/guest/job.c plugins/guest/job.h \
	plugins/guest/main.c \
	plugins/guest/port.c plugins/guest/port.h \
	plugins/guest/probe.c plugins/guest/probe.h \
	plugins/guest/processes.c plugins/guest/processes.h \
	plugins/guest/reader.c plugins/guest/reader.h \
	plugins/guest/launch.c plugins/guest/launch.h \
	plugins/guest/reaper.c plugins/guest/reaper.h \
	plugins/guest/setup.c plugins/guest/setup.h \
	plugins/guest/terminal.c plugins/guest/terminal.h \
	plugins/guest/watch.c
# Collecting unused sections drops the archive formats other than tar, and the need for their libraries.
libexec_abx_providers_local_abx_guest_LDFLAGS = $(AM_LDFLAGS) $(STATIC_LDFLAGS) -Wl,--gc-sections
libexec_abx_providers_local_abx_guest_LDADD = $(guest_libs)

# The assembler embeds these, unseen by the compiler's dependency tracking.
kernels = plugins/guest/kernels/kernel.bash plugins/guest/kernels/kernel.cjs plugins/guest/kernels/kernel.py
kernels_object = plugins/guest/language.$(OBJEXT)
$(kernels_object): $(kernels)
EXTRA_DIST += $(kernels)

include plugins/cloud/Makefile.inc
include plugins/docker/Makefile.inc
include plugins/envd/Makefile.inc
include plugins/e2b/Makefile.inc
include plugins/cubesandbox/Makefile.inc
include plugins/alicloud-container/Makefile.inc
include plugins/alicloud-express/Makefile.inc
include plugins/daytona/Makefile.inc
include plugins/vercel/Makefile.inc
include plugins/rest/Makefile.inc
include plugins/hybrid/Makefile.inc
include plugins/opensandbox/Makefile.inc
include plugins/examples/Makefile.inc
include plugins/ssh/Makefile.inc
include plugins/hetzner/Makefile.inc
include plugins/node/Makefile.inc
include plugins/kubernetes/Makefile.inc

# What the CLI shares with the engine: the abx home and what is in it.
noinst_LIBRARIES += engine/libhome.a
engine_libhome_a_SOURCES = \
	engine/argv.c engine/argv.h \
	engine/catalog.c engine/catalog.h \
	engine/connection.c engine/connection.h \
	engine/descriptor.c engine/descriptor.h \
	engine/digest.c engine/digest.h \
	engine/discovery.c engine/discovery.h \
	engine/home.c engine/home.h \
	engine/integrity.c engine/integrity.h \
	engine/manifest.c engine/manifest.h engine/manifest_runtime.c engine/manifest_settings.c \
	engine/manifest_tables.h engine/section.c engine/section.h \
	engine/schema.c engine/schema.h engine/schema_check.c \
	engine/sdk_entry.c engine/sdk_entry.h \
	engine/toml.cc engine/toml.h \
	engine/value.c engine/value.h \
	engine/version.c engine/version.h

home_libs = engine/libhome.a $(epp_libs) $(BSD_LIBS) $(CXX_LIBS) -lm

# The HTTP server, which the E2B gateway shares.
noinst_LIBRARIES += engine/libserver.a
engine_libserver_a_SOURCES = \
	engine/http.c engine/http.h \
	engine/listener.c engine/listener.h \
	engine/loop.c engine/loop.h \
	engine/match.c engine/match.h

server_libs = engine/libserver.a $(EVENT_LIBS) $(MHD_LIBS)

pkglibexec_PROGRAMS += libexec/abx/abx-engine
libexec_abx_abx_engine_SOURCES = \
	engine/account.c engine/account.h \
	engine/census.c engine/census.h \
	engine/child.c engine/child.h \
	engine/chore.c engine/chore.h \
	engine/create.c engine/create.h \
	engine/events.c engine/events.h \
	engine/fifo.c engine/fifo.h \
	engine/fork.c engine/fork.h \
	engine/flow.h engine/flow_notices.c engine/flow_pipes.c \
	engine/hybrid.c engine/hybrid.h \
	engine/ledger.c engine/ledger.h \
	engine/listing.c engine/listing.h \
	engine/log.c engine/log.h \
	engine/names.c engine/names.h \
	engine/main.c \
	engine/metrics.c engine/metrics.h \
	engine/options.h \
	engine/output.c engine/output.h \
	engine/process.c engine/process.h \
	engine/prune.c engine/prune.h \
	engine/quota.c engine/quota.h \
	engine/rbtree.h \
	engine/record.c engine/record.h \
	engine/request.c engine/request.h \
	engine/roster.c engine/roster.h \
	engine/router.c engine/router.h \
	engine/routes_code.c \
	engine/routes_command.c \
	engine/routes_engine.c \
	engine/routes_file.c \
	engine/routes_process.c \
	engine/routes_provider.c \
	engine/routes_sandbox.c \
	engine/routes_snapshot.c \
	engine/rpc.c engine/rpc.h \
	engine/service.c engine/service.h \
	engine/session.c engine/session.h \
	engine/snapshots.c engine/snapshots.h \
	engine/terminal.c engine/terminal.h \
	engine/trace.c engine/trace.h \
	engine/transfer.c engine/transfer.h \
	engine/websocket.c engine/websocket.h
libexec_abx_abx_engine_LDADD = $(server_libs) $(home_libs) $(PIPELINE_LIBS) $(WSLAY_LIBS)

include engine/deploy/Makefile.inc

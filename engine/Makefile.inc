# What the CLI shares with the engine: the abx home and what is in it.
noinst_LIBRARIES += engine/libhome.a
engine_libhome_a_SOURCES = \
	engine/api/argv.c engine/api/argv.h \
	engine/discovery.c engine/discovery.h \
	engine/home.c engine/home.h \
	engine/manifest/descriptor.c engine/manifest/descriptor.h \
	engine/manifest/manifest.c engine/manifest/manifest.h \
	engine/manifest/manifest_runtime.c \
	engine/manifest/manifest_settings.c \
	engine/manifest/manifest_tables.h \
	engine/manifest/schema.c engine/manifest/schema.h \
	engine/manifest/schema_check.c \
	engine/manifest/section.c engine/manifest/section.h \
	engine/manifest/toml.cc engine/manifest/toml.h \
	engine/manifest/value.c engine/manifest/value.h \
	engine/manifest/version.c engine/manifest/version.h \
	engine/store/catalog.c engine/store/catalog.h \
	engine/store/connection.c engine/store/connection.h \
	engine/store/digest.c engine/store/digest.h \
	engine/store/integrity.c engine/store/integrity.h \
	engine/store/sdk_entry.c engine/store/sdk_entry.h

home_libs = engine/libhome.a $(epp_libs) $(BSD_LIBS) $(CXX_LIBS) -lm

# The HTTP server, which the E2B gateway shares.
noinst_LIBRARIES += engine/libserver.a
engine_libserver_a_SOURCES = \
	engine/server/http.c engine/server/http.h \
	engine/server/listener.c engine/server/listener.h \
	engine/server/loop.c engine/server/loop.h \
	engine/server/match.c engine/server/match.h

server_libs = engine/libserver.a $(EVENT_LIBS) $(MHD_LIBS)

pkglibexec_PROGRAMS += libexec/abx/abx-engine
libexec_abx_abx_engine_SOURCES = \
	engine/api/census.c engine/api/census.h \
	engine/api/chore.c engine/api/chore.h \
	engine/api/create.c engine/api/create.h \
	engine/api/events.c engine/api/events.h \
	engine/api/fork.c engine/api/fork.h \
	engine/api/listing.c engine/api/listing.h \
	engine/api/output.c engine/api/output.h \
	engine/api/prune.c engine/api/prune.h \
	engine/api/request.c engine/api/request.h \
	engine/api/router.c engine/api/router.h \
	engine/api/routes_code.c \
	engine/api/routes_command.c \
	engine/api/routes_engine.c \
	engine/api/routes_file.c \
	engine/api/routes_process.c \
	engine/api/routes_provider.c \
	engine/api/routes_sandbox.c \
	engine/api/routes_snapshot.c \
	engine/api/snapshots.c engine/api/snapshots.h \
	engine/api/terminal.c engine/api/terminal.h \
	engine/api/transfer.c engine/api/transfer.h \
	engine/main.c \
	engine/options.h \
	engine/server/websocket.c engine/server/websocket.h \
	engine/state/ledger.c engine/state/ledger.h \
	engine/state/names.c engine/state/names.h \
	engine/state/quota.c engine/state/quota.h \
	engine/state/record.c engine/state/record.h \
	engine/state/roster.c engine/state/roster.h \
	engine/supervisor/account.c engine/supervisor/account.h \
	engine/supervisor/child.c engine/supervisor/child.h \
	engine/supervisor/fifo.c engine/supervisor/fifo.h \
	engine/supervisor/flow.h \
	engine/supervisor/flow_notices.c \
	engine/supervisor/flow_pipes.c \
	engine/supervisor/hybrid.c engine/supervisor/hybrid.h \
	engine/supervisor/metrics.c engine/supervisor/metrics.h \
	engine/supervisor/process.c engine/supervisor/process.h \
	engine/supervisor/rbtree.h \
	engine/supervisor/rpc.c engine/supervisor/rpc.h \
	engine/supervisor/session.c engine/supervisor/session.h \
	engine/supervisor/trace.c engine/supervisor/trace.h \
	engine/system/log.c engine/system/log.h \
	engine/system/service.c engine/system/service.h
libexec_abx_abx_engine_LDADD = $(server_libs) $(home_libs) $(PIPELINE_LIBS) $(WSLAY_LIBS)

include engine/deploy/Makefile.inc

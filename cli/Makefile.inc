bin_PROGRAMS += bin/abx
bin_abx_SOURCES = cli/front.c
bin_abx_LDADD = engine/libhome.a epp/libepp.a

pkglibexec_PROGRAMS += libexec/abx/abx-cli
libexec_abx_abx_cli_SOURCES = \
	cli/cmd.h \
	cli/code.c cli/code.h \
	cli/command.c cli/command.h \
	cli/complete.c \
	cli/connection.c cli/connection.h \
	cli/dockerignore.c cli/dockerignore.h \
	cli/download.c \
	cli/feeder.c cli/feeder.h \
	cli/help.c cli/help.h \
	cli/hint.c cli/hint.h \
	cli/http.c cli/http.h \
	cli/input.c cli/input.h \
	cli/interrupt.c cli/interrupt.h \
	cli/job.c cli/job.h \
	cli/launch.c cli/launch.h \
	cli/main.c \
	cli/named.c cli/named.h \
	cli/output.c cli/output.h \
	cli/path.c cli/path.h \
	cli/program.c cli/program.h \
	cli/progress.c cli/progress.h \
	cli/pull.c cli/pull.h \
	cli/recipe.c cli/recipe.h \
	cli/rewrite.c cli/rewrite.h \
	cli/sandbox.c cli/sandbox.h \
	cli/sse.c cli/sse.h \
	cli/table.c cli/table.h \
	cli/trace.c cli/trace.h \
	cli/transfer.h \
	cli/upload.c \
	cli/websocket.c cli/websocket.h
# The shared libarchive would load libxml2, ICU and the C++ library for formats that abx never reads.
libexec_abx_abx_cli_LDFLAGS = $(AM_LDFLAGS) -Wl,--gc-sections
libexec_abx_abx_cli_LDADD = epp/libverbs.a $(server_libs) $(home_libs:-larchive=-l:libarchive.a) $(COMPRESSION_LIBS) -lbz2 \
	$(CURL_LIBS) $(PIPELINE_LIBS) $(WSLAY_LIBS)

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_bashcompletion_DATA = cli/completion/abx
dist_zshcompletion_DATA = cli/completion/_abx

include cli/cmd/Makefile.inc
include cli/install/Makefile.inc
include cli/settings/Makefile.inc
include cli/contract/Makefile.inc
include cli/e2b/Makefile.inc
include cli/mcp/Makefile.inc

bin_PROGRAMS += bin/abx
bin_abx_SOURCES = cli/front.c
bin_abx_LDADD = engine/libhome.a epp/libepp.a

pkglibexec_PROGRAMS += libexec/abx/abx-cli
libexec_abx_abx_cli_SOURCES = \
	cli/cmd.h cli/cmd_engine.c cli/cmd_exec.c cli/cmd_files.c cli/cmd_process.c cli/cmd_provider.c cli/cmd_run.c \
	cli/cmd_sandbox.c \
	cli/cmd_attach.c cli/websocket.c cli/websocket.h \
	cli/cmd_code.c \
	cli/cmd_management.c \
	cli/cmd_checkpoint.c cli/cmd_prune.c cli/cmd_template.c \
	cli/cmd_prepare.c cli/dockerignore.c cli/dockerignore.h cli/recipe.c cli/recipe.h \
	cli/command.c cli/command.h cli/complete.c cli/help.c \
	cli/cmd_config.c cli/dotenv.c cli/dotenv.h cli/layers.c cli/layers.h \
	cli/settings.c cli/settings.h cli/toml_edit.c cli/toml_edit.h \
	cli/cmd_doctor.c cli/trace.c cli/trace.h \
	cli/cmd_new.c \
	cli/connection.c cli/connection.h \
	cli/feeder.c cli/feeder.h \
	cli/http.c cli/http.h \
	cli/interrupt.c cli/interrupt.h \
	cli/job.c cli/job.h \
	cli/launch.c cli/launch.h \
	cli/main.c \
	cli/output.c cli/output.h \
	cli/package.c cli/package.h cli/package_add.c \
	cli/path.c cli/path.h \
	cli/cmd_install.c cli/consent.c cli/consent.h cli/plan.c cli/plan.h cli/payload.c cli/payload.h \
	cli/source.c cli/source.h cli/source_archive.c cli/source_git.c cli/source_registry.c \
	cli/receipt.c cli/receipt.h \
	cli/rewrite.c cli/rewrite.h \
	cli/sandbox.c cli/sandbox.h \
	cli/sse.c cli/sse.h \
	cli/store.c cli/store.h \
	cli/transfer.h cli/download.c cli/upload.c
libexec_abx_abx_cli_LDADD = $(home_libs) $(CURL_LIBS) $(PIPELINE_LIBS) $(WSLAY_LIBS)

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_bashcompletion_DATA = cli/completion/abx
dist_zshcompletion_DATA = cli/completion/_abx

include cli/contract/Makefile.inc
include cli/mcp/Makefile.inc

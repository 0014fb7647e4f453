libexec_abx_abx_cli_SOURCES += \
	cli/e2b/as_user.c cli/e2b/as_user.h \
	cli/e2b/call.c cli/e2b/call.h \
	cli/e2b/cmd_e2b.c \
	cli/e2b/commands.c cli/e2b/commands.h \
	cli/e2b/contexts.c cli/e2b/contexts.h \
	cli/e2b/control.c \
	cli/e2b/create.c cli/e2b/create.h \
	cli/e2b/errand.c cli/e2b/errand.h \
	cli/e2b/events.c cli/e2b/events.h \
	cli/e2b/fault.c cli/e2b/fault.h \
	cli/e2b/fiber.c cli/e2b/fiber.h \
	cli/e2b/files.c \
	cli/e2b/gateway.c cli/e2b/gateway.h \
	cli/e2b/gunzip.c cli/e2b/gunzip.h \
	cli/e2b/inlet.h \
	cli/e2b/interpreter.c \
	cli/e2b/launched.c cli/e2b/launched.h \
	cli/e2b/listing.c \
	cli/e2b/memo.c cli/e2b/memo.h \
	cli/e2b/multipart.c cli/e2b/multipart.h \
	cli/e2b/page.c cli/e2b/page.h \
	cli/e2b/paths.c cli/e2b/paths.h \
	cli/e2b/process.c \
	cli/e2b/pty_command.c cli/e2b/pty_command.h \
	cli/e2b/records.c cli/e2b/records.h \
	cli/e2b/request.c cli/e2b/request.h \
	cli/e2b/routes.h \
	cli/e2b/snapshots.c \
	cli/e2b/terminal.c cli/e2b/terminal.h \
	cli/e2b/token.c cli/e2b/token.h \
	cli/e2b/transfer.c \
	cli/e2b/watcher.c cli/e2b/watcher.h

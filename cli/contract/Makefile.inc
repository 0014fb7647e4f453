libexec_abx_abx_cli_SOURCES += \
	cli/contract/box.c cli/contract/box.h \
	cli/contract/cases.h \
	cli/contract/cases_code.c \
	cli/contract/cases_commands.c \
	cli/contract/cases_concurrency.c \
	cli/contract/cases_files.c \
	cli/contract/cases_isolation.c \
	cli/contract/cases_lifecycle.c \
	cli/contract/cases_manifest.c \
	cli/contract/cases_processes.c \
	cli/contract/cases_snapshots.c \
	cli/contract/cases_terminal.c \
	cli/contract/cases_transfers.c \
	cli/contract/check.c cli/contract/check.h \
	cli/contract/cmd_test.c cli/contract/cmd_test.h \
	cli/contract/host.c cli/contract/host.h \
	cli/contract/rig.c cli/contract/rig.h \
	cli/contract/stream.c cli/contract/stream.h \
	cli/contract/task.c cli/contract/task.h

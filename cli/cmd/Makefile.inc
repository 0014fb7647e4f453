libexec_abx_abx_cli_SOURCES += \
	cli/cmd/attach.c \
	cli/cmd/checkpoint.c \
	cli/cmd/code.c \
	cli/cmd/config.c \
	cli/cmd/doctor.c \
	cli/cmd/engine.c \
	cli/cmd/exec.c \
	cli/cmd/files.c \
	cli/cmd/install.c \
	cli/cmd/management.c \
	cli/cmd/new.c \
	cli/cmd/prepare.c \
	cli/cmd/process.c \
	cli/cmd/provider.c \
	cli/cmd/prune.c \
	cli/cmd/run.c \
	cli/cmd/sandbox.c \
	cli/cmd/template.c

libexec_abx_abx_cli_SOURCES += \
	cli/install/consent.c cli/install/consent.h \
	cli/install/package.c cli/install/package.h \
	cli/install/package_add.c \
	cli/install/payload.c cli/install/payload.h \
	cli/install/plan.c cli/install/plan.h \
	cli/install/receipt.c cli/install/receipt.h \
	cli/install/source.c cli/install/source.h \
	cli/install/source_archive.c \
	cli/install/source_git.c \
	cli/install/source_registry.c \
	cli/install/store.c cli/install/store.h

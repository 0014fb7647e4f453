libexec_abx_abx_cli_SOURCES += \
	cli/settings/dotenv.c cli/settings/dotenv.h \
	cli/settings/layers.c cli/settings/layers.h \
	cli/settings/settings.c cli/settings/settings.h \
	cli/settings/toml_edit.c cli/settings/toml_edit.h

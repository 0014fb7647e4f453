libexec_abx_abx_cli_SOURCES += \
	cli/mcp/call.c cli/mcp/call.h \
	cli/mcp/cmd_mcp.c \
	cli/mcp/excerpt.c cli/mcp/excerpt.h \
	cli/mcp/fleet.c cli/mcp/fleet.h \
	cli/mcp/install.c cli/mcp/install.h \
	cli/mcp/jsonc.c cli/mcp/jsonc.h \
	cli/mcp/protocol.c cli/mcp/protocol.h \
	cli/mcp/server.c cli/mcp/server.h \
	cli/mcp/shell.c cli/mcp/shell.h \
	cli/mcp/tools.c cli/mcp/tools.h \
	cli/mcp/tools_code.c \
	cli/mcp/tools_command.c \
	cli/mcp/tools_file.c \
	cli/mcp/tools_host.c \
	cli/mcp/tools_sandbox.c \
	cli/mcp/tools_task.c

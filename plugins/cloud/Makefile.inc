# What every provider that speaks HTTP is written on.
noinst_LIBRARIES += plugins/cloud/libcloud.a
plugins_cloud_libcloud_a_SOURCES = \
	plugins/cloud/absence.c plugins/cloud/absence.h \
	plugins/cloud/answer.c \
	plugins/cloud/cell.c plugins/cloud/cell.h \
	plugins/cloud/cloud.h \
	plugins/cloud/doctor.c \
	plugins/cloud/feed.c plugins/cloud/feed.h \
	plugins/cloud/image.c plugins/cloud/image.h \
	plugins/cloud/interpreter.c plugins/cloud/interpreter.h \
	plugins/cloud/lane.c plugins/cloud/lane.h \
	plugins/cloud/lifecycle.c plugins/cloud/lifecycle.h \
	plugins/cloud/memo.c plugins/cloud/memo.h \
	plugins/cloud/message.c plugins/cloud/message.h \
	plugins/cloud/notes.c plugins/cloud/notes.h \
	plugins/cloud/owner.c plugins/cloud/owner.h \
	plugins/cloud/pages.c plugins/cloud/pages.h \
	plugins/cloud/params.c plugins/cloud/params.h \
	plugins/cloud/reply.c plugins/cloud/reply.h \
	plugins/cloud/shell.c plugins/cloud/shell.h \
	plugins/cloud/shell_commands.c plugins/cloud/shell_commands.h \
	plugins/cloud/shell_files.c plugins/cloud/shell_files.h \
	plugins/cloud/shell_script.c plugins/cloud/shell_script.h \
	plugins/cloud/stream.c \
	plugins/cloud/terminal.c plugins/cloud/terminal.h \
	plugins/cloud/upgrade.c \
	plugins/cloud/wait.c plugins/cloud/wait.h \
	plugins/cloud/websocket.c plugins/cloud/websocket.h \
	plugins/cloud/wish.c plugins/cloud/wish.h \
	plugins/cloud/wrapper.c plugins/cloud/wrapper.h
cloud_libs = plugins/cloud/libcloud.a epp/libverbs.a $(epp_libs) $(CURL_LIBS) $(WSLAY_LIBS) $(BSD_LIBS)

plugins/cloud/shell_launch.min: plugins/cloud/wrapper.sh
plugins/cloud/shell_processes.min: plugins/cloud/shell_launch.sh plugins/cloud/wrapper.sh

# The assembler embeds these, unseen by the compiler's dependency tracking.
cloud_scripts = plugins/cloud/shell_launch.min plugins/cloud/shell_processes.min plugins/cloud/wrapper.min
cloud_script_objects = plugins/cloud/shell_commands.o plugins/cloud/wrapper.o
$(cloud_script_objects): $(cloud_scripts)
EXTRA_DIST += $(cloud_scripts:.min=.sh)
CLEANFILES += $(cloud_scripts)

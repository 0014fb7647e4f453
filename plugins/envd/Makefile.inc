# The client of envd, and of the control planes in front of it.
noinst_LIBRARIES += plugins/envd/libenvd.a
plugins_envd_libenvd_a_SOURCES = \
	plugins/envd/code.c plugins/envd/code.h \
	plugins/envd/command.c plugins/envd/command.h \
	plugins/envd/connect.c plugins/envd/connect.h \
	plugins/envd/control.c plugins/envd/control.h \
	plugins/envd/creation.c plugins/envd/creation.h \
	plugins/envd/envd.c plugins/envd/envd.h \
	plugins/envd/files.c plugins/envd/files.h \
	plugins/envd/processes.c plugins/envd/processes.h \
	plugins/envd/roster.c plugins/envd/roster.h \
	plugins/envd/route.c plugins/envd/route.h \
	plugins/envd/script.c plugins/envd/script.h \
	plugins/envd/snapshots.c plugins/envd/snapshots.h \
	plugins/envd/transfer.c plugins/envd/transfer.h \
	plugins/envd/wrapped.c plugins/envd/wrapped.h
envd_libs = plugins/envd/libenvd.a $(cloud_libs)

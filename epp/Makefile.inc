noinst_LIBRARIES += epp/libepp.a
epp_libepp_a_SOURCES = \
	epp/base64.c epp/base64.h \
	epp/buf.c epp/buf.h \
	epp/error.c epp/error.h \
	epp/js.c epp/js.h epp/js_read.c epp/js_value.c \
	epp/plugin.h epp/call.h epp/pipes.c epp/plain.c epp/serve.c \
	epp/protocol.c epp/protocol.h \
	epp/tar.h epp/tar_pack.c epp/tar_unpack.c \
	epp/text.c epp/text.h \
	epp/tree.c epp/tree.h \
	epp/util.c epp/util.h

epp_libs = epp/libepp.a $(JSON_LIBS) $(NETTLE_LIBS) $(ARCHIVE_LIBS)

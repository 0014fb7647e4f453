lib_LIBRARIES = epp/libepp.a
epp_libepp_a_SOURCES = \
	epp/base64.c epp/base64.h \
	epp/buf.c epp/buf.h \
	epp/envelope.c epp/envelope.h \
	epp/error.c epp/error.h \
	epp/js.c epp/js.h epp/js_read.c epp/js_value.c \
	epp/plugin.h epp/call.h epp/pipes.c epp/plain.c epp/serve.c \
	epp/protocol.c epp/protocol.h \
	epp/redact.c epp/redact.h \
	epp/tar.h epp/tar_pack.c epp/tar_reader.c epp/tar_reader.h epp/tar_unpack.c \
	epp/text.c epp/text.h \
	epp/tree.c epp/tree.h \
	epp/util.c epp/util.h

epp_libs = epp/libepp.a $(JSON_LIBS) $(NETTLE_LIBS) $(ARCHIVE_LIBS)

# Files by way of a sandbox's shell, for the cloud providers and the E2B gateway.  It is not installed.
noinst_LIBRARIES += epp/libverbs.a
epp_libverbs_a_SOURCES = epp/embed.h epp/shell_verbs.c epp/shell_verbs.h
verbs_object = epp/shell_verbs.o
$(verbs_object): epp/shell_verbs.min
EXTRA_DIST += epp/shell_verbs.sh
CLEANFILES += epp/shell_verbs.min

# A script travels with each call, so it is embedded without comments or indentation.  A .min is all its prerequisites.
%.min: %.sh
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's/^[[:space:]]*//' -e '/^#/d' -e '/^$$/d' $^ >$@

eppincludedir = $(includedir)/epp
eppinclude_HEADERS = epp/base64.h epp/buf.h epp/error.h epp/js.h epp/plugin.h epp/protocol.h epp/symbols.h \
	epp/text.h epp/tree.h epp/util.h

# One pkg-config file describes the installed library, and another the one in the build tree.
EXTRA_DIST += epp/libepp.pc.in
noinst_DATA += lib/pkgconfig/libepp.pc
CLEANFILES += lib/pkgconfig/libepp.pc
describe_libepp = sed -e "s|@include@|$$include|; s|@lib@|$$lib|; s|@version@|$(VERSION)|; s|@flags@|$(SANITIZER_FLAGS)|" \
	$(srcdir)/epp/libepp.pc.in

lib/pkgconfig/libepp.pc: epp/libepp.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D); include='$(abs_srcdir)' lib='$(abs_builddir)/epp'; $(describe_libepp) >$@

install-exec-local:
	$(AM_V_at)$(MKDIR_P) '$(DESTDIR)$(libdir)/pkgconfig'
	$(AM_V_at)include='$(includedir)' lib='$(libdir)'; $(describe_libepp) >'$(DESTDIR)$(libdir)/pkgconfig/libepp.pc'

uninstall-hook:
	rm -f '$(DESTDIR)$(libdir)/pkgconfig/libepp.pc'

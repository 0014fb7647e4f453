AC_INIT([abx], [0.6.0])
AC_CONFIG_SRCDIR([epp/protocol.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([abx runs on Linux only])])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
AC_PROG_RANLIB
AC_CHECK_FUNC([mount_setattr], [], [AC_MSG_ERROR([abx needs glibc 2.36 or later])])

PKG_CHECK_MODULES([ARCHIVE], [libarchive])
PKG_CHECK_MODULES([BSD], [libbsd])
PKG_CHECK_MODULES([COMPRESSION], [zlib libzstd liblzma])
PKG_CHECK_MODULES([CURL], [libcurl])
PKG_CHECK_MODULES([EVENT], [libevent_core])
PKG_CHECK_MODULES([JSON], [json-c >= 0.16])
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.75])
PKG_CHECK_MODULES([NETTLE], [nettle])
PKG_CHECK_MODULES([PIPELINE], [libpipeline])
PKG_CHECK_MODULES([SECCOMP], [libseccomp])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
AC_CHECK_LIB([wslay], [wslay_event_send], [AC_SUBST([WSLAY_LIBS], [-lwslay])], [AC_MSG_ERROR([wslay is missing])])
PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes], [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])

AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown])
AS_IF([test -z "$LOWDOWN"], [AC_MSG_WARN([without lowdown there will be no man pages])])
AM_CONDITIONAL([HAVE_LOWDOWN], [test -n "$LOWDOWN"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_FLAGS], [-Werror])])
ABX_SANITIZERS
ABX_TOML

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

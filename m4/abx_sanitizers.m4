# ABX_SANITIZERS: --enable-sanitizers, and with it STATIC_LDFLAGS, because a sanitized program cannot be static.
AC_DEFUN([ABX_SANITIZERS], [
AC_ARG_ENABLE([sanitizers],
              [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@], [build with ASan and UBSan, or with TSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
      [test "$enable_sanitizers" = thread],
      [SANITIZER_FLAGS=-fsanitize=thread],
      [STATIC_LDFLAGS=-static-pie
       HARDENING_CPPFLAGS="-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])
AC_SUBST([SANITIZER_FLAGS])
AC_SUBST([STATIC_LDFLAGS])
AC_SUBST([HARDENING_CPPFLAGS])
])

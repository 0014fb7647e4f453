# ABX_TOML: toml++ as headers alone, and CXX_LIBS.  Loading the shared C++ library would be a fifth of the engine's
# start, so it is linked in where that can be done.  The sanitizers need the shared one.
AC_DEFUN([ABX_TOML], [
PKG_CHECK_EXISTS([tomlplusplus], [], [AC_MSG_ERROR([toml++ is missing])])
AS_IF([test -z "$SANITIZER_FLAGS" && test -f "$($CXX -print-file-name=libstdc++.a)"],
      [CXX_LIBS="-l:libstdc++.a -l:libgcc_eh.a"],
      [CXX_LIBS=-lstdc++])
AC_SUBST([CXX_LIBS])
])

# Programs are built where they are installed, relative to the prefix (bin/abx, libexec/abx/...), so that one
# rule finds the engine and the providers in both places.

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir) -DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(HARDENING_CPPFLAGS) $(ARCHIVE_CFLAGS) $(BSD_CFLAGS) $(CURL_CFLAGS) $(EVENT_CFLAGS) $(JSON_CFLAGS) \
	$(MHD_CFLAGS) $(NETTLE_CFLAGS) $(PIPELINE_CFLAGS) $(SECCOMP_CFLAGS) $(YAML_CFLAGS) $(CRITERION_CFLAGS)
common_flags = -Wall -Wextra -Wshadow $(WERROR_FLAGS) -fPIE -fstack-protector-strong -pthread $(SANITIZER_FLAGS)
AM_CFLAGS = -std=gnu2x -Wstrict-prototypes -Wmissing-prototypes $(common_flags)
AM_CXXFLAGS = -std=gnu++17 $(common_flags)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro
ARFLAGS = cr

providerdir = $(pkglibexecdir)/providers

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_DATA =
noinst_LIBRARIES =
CLEANFILES =
EXTRA_DIST = bootstrap LICENSE README.md CHANGELOG.md CONTRIBUTING.md doc

include epp/Makefile.inc
include engine/Makefile.inc
include plugins/Makefile.inc
include cli/Makefile.inc
include doc/Makefile.inc
include tests/Makefile.inc

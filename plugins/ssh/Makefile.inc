# What reaches local on another machine; hetzner uses it too.
noinst_LIBRARIES += plugins/ssh/libremote.a
plugins_ssh_libremote_a_SOURCES = \
	plugins/ssh/login.c plugins/ssh/login.h \
	plugins/ssh/openssh.c plugins/ssh/openssh.h \
	plugins/ssh/programs.c plugins/ssh/programs.h \
	plugins/ssh/remote.c plugins/ssh/remote.h
remote_libs = plugins/ssh/libremote.a $(guest_libs)

sshdir = $(providerdir)/ssh
ssh_PROGRAMS = libexec/abx/providers/ssh/abx-ssh
ssh_DATA = libexec/abx/providers/ssh/abx-provider.toml
EXTRA_DIST += plugins/ssh/manifest-head.toml
CLEANFILES += $(ssh_DATA)

libexec_abx_providers_ssh_abx_ssh_SOURCES = plugins/ssh/provider.c
libexec_abx_providers_ssh_abx_ssh_LDADD = $(remote_libs)

# ssh offers whatever local does, so it takes all of local's tables but those that say what the program is.
libexec/abx/providers/ssh/abx-provider.toml: plugins/ssh/manifest-head.toml plugins/local/abx-provider.toml
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		$(AWK) 'NR == FNR { print; next } /^\[/ { shared = !/^\[(provider|runtime|security)\]/ } shared' $^ >$@

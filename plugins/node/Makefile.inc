nodehostdir = $(pkglibexecdir)/hosts
nodehost_PROGRAMS = libexec/abx/hosts/node
libexec_abx_hosts_node_SOURCES = plugins/node/launcher.c
libexec_abx_hosts_node_LDADD = $(epp_libs) $(PIPELINE_LIBS)

nodedir = $(pkglibexecdir)/node
node_PROGRAMS = libexec/abx/node/abx-pty
libexec_abx_node_abx_pty_SOURCES = plugins/node/pty.c
libexec_abx_node_abx_pty_LDADD = $(epp_libs)

node_scripts = errors.mjs main.mjs module.mjs patience.mjs protocols.mjs wire.mjs
node_DATA = $(node_scripts:%=libexec/abx/node/%)

agentbox_scripts = checkpoints.mjs files.mjs package.mjs provider.mjs sandboxes.mjs shelf.mjs shell.mjs terminal.mjs \
	warden.mjs
agentboxdir = $(nodedir)/agentbox
agentbox_DATA = $(agentbox_scripts:%=libexec/abx/node/agentbox/%)

EXTRA_DIST += $(node_scripts:%=plugins/node/%) $(agentbox_scripts:%=plugins/node/agentbox/%)
CLEANFILES += $(node_DATA) $(agentbox_DATA)

libexec/abx/node/%.mjs: plugins/node/%.mjs
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $< $@

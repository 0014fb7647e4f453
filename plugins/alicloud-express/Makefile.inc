alicloud_expressdir = $(providerdir)/alicloud-express
alicloud_express_PROGRAMS = libexec/abx/providers/alicloud-express/abx-alicloud-express
alicloud_express_DATA = libexec/abx/providers/alicloud-express/abx-provider.toml
EXTRA_DIST += plugins/alicloud-express/abx-provider.toml plugins/alicloud-express/descriptors.in
CLEANFILES += $(alicloud_express_DATA)

libexec_abx_providers_alicloud_express_abx_alicloud_express_SOURCES = \
	plugins/alicloud-express/commands.c plugins/alicloud-express/commands.def plugins/alicloud-express/commands.h \
	plugins/alicloud-express/fields.c plugins/alicloud-express/fields.h \
	plugins/alicloud-express/managed_key.c plugins/alicloud-express/managed_key.h \
	plugins/alicloud-express/mounts.c plugins/alicloud-express/mounts.h \
	plugins/alicloud-express/pop.c plugins/alicloud-express/pop.h \
	plugins/alicloud-express/provider.c
libexec_abx_providers_alicloud_express_abx_alicloud_express_LDADD = $(envd_libs)

# The manifest ends with the descriptors of the commands, from the table that the program is compiled from.
$(alicloud_express_DATA): plugins/alicloud-express/abx-provider.toml plugins/alicloud-express/descriptors.in \
	plugins/alicloud-express/commands.def
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { cat $< && $(CC) -E -P -undef -x c $(<D)/descriptors.in; } >$@.new && mv $@.new $@

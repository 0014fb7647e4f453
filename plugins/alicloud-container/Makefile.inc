alicloud_containerdir = $(providerdir)/alicloud-container
alicloud_container_PROGRAMS = libexec/abx/providers/alicloud-container/abx-alicloud-container
alicloud_container_DATA = libexec/abx/providers/alicloud-container/abx-provider.toml
EXTRA_DIST += plugins/alicloud-container/abx-provider.toml
CLEANFILES += $(alicloud_container_DATA)

libexec_abx_providers_alicloud_container_abx_alicloud_container_SOURCES = plugins/alicloud-container/provider.c
libexec_abx_providers_alicloud_container_abx_alicloud_container_LDADD = $(envd_libs)

restdir = $(pkglibexecdir)/hosts
rest_PROGRAMS = libexec/abx/hosts/rest

libexec_abx_hosts_rest_SOURCES = plugins/rest/endpoint.c plugins/rest/endpoint.h plugins/rest/host.c
libexec_abx_hosts_rest_LDADD = $(envd_libs)

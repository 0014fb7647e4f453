kubernetesdir = $(providerdir)/kubernetes
kubernetes_PROGRAMS = libexec/abx/providers/kubernetes/abx-kubernetes
kubernetes_DATA = libexec/abx/providers/kubernetes/abx-provider.toml libexec/abx/providers/kubernetes/rbac.yaml
EXTRA_DIST += plugins/kubernetes/abx-provider.toml plugins/kubernetes/rbac.yaml
CLEANFILES += $(kubernetes_DATA)

libexec/abx/providers/kubernetes/rbac.yaml: plugins/kubernetes/rbac.yaml
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(INSTALL_DATA) $< $@

libexec_abx_providers_kubernetes_abx_kubernetes_SOURCES = \
	plugins/kubernetes/cluster.c plugins/kubernetes/cluster.h \
	plugins/kubernetes/create.c plugins/kubernetes/create.h \
	plugins/kubernetes/credential.c plugins/kubernetes/credential.h \
	plugins/kubernetes/design.c plugins/kubernetes/design.h \
	plugins/kubernetes/exec.c plugins/kubernetes/exec.h \
	plugins/kubernetes/kubeconfig.c plugins/kubernetes/kubeconfig.h \
	plugins/kubernetes/options.c plugins/kubernetes/options.h \
	plugins/kubernetes/pod.c plugins/kubernetes/pod.h \
	plugins/kubernetes/policy.c plugins/kubernetes/policy.h \
	plugins/kubernetes/progress.c plugins/kubernetes/progress.h \
	plugins/kubernetes/provider.c \
	plugins/kubernetes/sandbox.c plugins/kubernetes/sandbox.h \
	plugins/kubernetes/upkeep.c plugins/kubernetes/upkeep.h \
	plugins/kubernetes/yaml.c plugins/kubernetes/yaml.h
libexec_abx_providers_kubernetes_abx_kubernetes_LDADD = plugins/guest/libguest.a $(cloud_libs) $(YAML_LIBS)

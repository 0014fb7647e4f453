# All that the provider kubernetes needs, in one namespace:
#
#     kubectl create namespace sandboxes
#     kubectl apply --namespace sandboxes --filename rbac.yaml
#
# Whoever may create Pods in a namespace can read its Secrets, so keep nothing else there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: abx
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: abx
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  # A WebSocket counts as a get and, from Kubernetes 1.35, as a create too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # They say why a Pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Needed only where a Pod may not load firewall rules of its own.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: abx
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: abx
subjects:
  - kind: ServiceAccount
    name: abx

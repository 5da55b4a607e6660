# All that `[sources.kubernetes]` reads. It has no Secrets and no ConfigMaps, and nothing that writes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: inquest-investigator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: inquest-reader
rules:
  - apiGroups: [""]
    resources: [pods, services, events, nodes, persistentvolumeclaims, persistentvolumes, resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: inquest-reader
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: inquest-reader }
subjects:
  - { kind: ServiceAccount, name: inquest-investigator, namespace: default } # kustomize's `namespace` replaces it

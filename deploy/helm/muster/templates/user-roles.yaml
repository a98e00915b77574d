apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-viewer
  labels: { rbac.authorization.k8s.io/aggregate-to-view: 'true' }
rules:
  - apiGroups: [muster.dev]
    resources: [jobs, instancesets, pools, claims]
    verbs: [get, list, watch]
  - apiGroups: [muster.dev]
    resources: [jobs/status, instancesets/status, pools/status, claims/status, jobs/scale, instancesets/scale, pools/scale]
    verbs: [get]
---
# Whoever has it can make pods in the namespace, as with a Deployment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-user
  labels: { rbac.authorization.k8s.io/aggregate-to-edit: 'true', rbac.authorization.k8s.io/aggregate-to-admin: 'true' }
rules:
  - apiGroups: [muster.dev]
    resources: [jobs, instancesets, pools, claims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [muster.dev]
    resources: [jobs/scale, instancesets/scale, pools/scale]
    verbs: [get, update, patch]

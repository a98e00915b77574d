{{/* What the coordinator may do. examples/kubernetes/role.yaml has the same rules, in this order. */}}

{{/* Reads that it needs of the whole cluster, even when it is confined. packages/kubernetes/src/confinement.ts lists the same kinds. */}}
{{- define "muster.clusterRules" }}
  - { apiGroups: [''], resources: [pods], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch] }
{{- end }}

{{/* Writes to Nodes. */}}
{{- define "muster.nodeRules" }}
  - { apiGroups: [''], resources: [nodes, nodes/status], verbs: [patch] }
{{- end }}

{{/* In each namespace that it works in. */}}
{{- define "muster.namespaceRules" }}
  - { apiGroups: [''], resources: [pods], verbs: [create, patch, delete] }
  - { apiGroups: [''], resources: [pods/status], verbs: [patch] }
  - { apiGroups: [''], resources: [pods/log], verbs: [get] }
  - { apiGroups: [''], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [''], resources: [secrets], verbs: [create] }
  - { apiGroups: [''], resources: [services], verbs: [get, list, watch, create, delete] }
  - { apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, create, update, delete] }
  - { apiGroups: [''], resources: [events], verbs: [list, create] }
  - { apiGroups: [''], resources: [resourcequotas], verbs: [list, watch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create, delete] }
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, watch] }
  - { apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch] }
  - { apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch] }
  - { apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch] }
  - { apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs], verbs: [list, watch] }
  - { apiGroups: [muster.dev], resources: [jobs, instancesets, pools, claims], verbs: [get, list, watch] }
  - { apiGroups: [muster.dev], resources: [claims], verbs: [patch, delete] }
  - { apiGroups: [muster.dev], resources: [jobs/status, instancesets/status, pools/status, claims/status], verbs: [update] }
  - { apiGroups: [muster.dev], resources: [jobs/finalizers, instancesets/finalizers, pools/finalizers], verbs: [update] }
{{- if .Values.opensandbox }}
  - { apiGroups: [sandbox.opensandbox.io], resources: [pools, batchsandboxes], verbs: [get, list, watch] }
  - { apiGroups: [sandbox.opensandbox.io], resources: [batchsandboxes], verbs: [patch, delete] }
  - { apiGroups: [sandbox.opensandbox.io], resources: [pools/status, pools/finalizers, batchsandboxes/status], verbs: [update] }
{{- end }}
{{- end }}

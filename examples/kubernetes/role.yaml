# All that the coordinator needs in a cluster. Bind it to the user or service account of its kubeconfig.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: muster }
rules:
  # Reads of the whole cluster. PodGroups are needed even without Volcano: it is how Muster learns that there is none.
  - { apiGroups: [''], resources: [pods], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [list, watch] }
  # Writes to Nodes.
  - { apiGroups: [''], resources: [nodes, nodes/status], verbs: [patch] }
  # In each namespace that it works in.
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
  - {
      apiGroups: [kubeflow.org],
      resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs],
      verbs: [list, watch],
    }
  - { apiGroups: [muster.dev], resources: [jobs, instancesets, pools, claims], verbs: [get, list, watch] }
  - { apiGroups: [muster.dev], resources: [claims], verbs: [patch, delete] }
  - {
      apiGroups: [muster.dev],
      resources: [jobs/status, instancesets/status, pools/status, claims/status],
      verbs: [update],
    }
  - {
      apiGroups: [muster.dev],
      resources: [jobs/finalizers, instancesets/finalizers, pools/finalizers],
      verbs: [update],
    }

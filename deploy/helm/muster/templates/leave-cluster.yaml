{{- /* It runs once the coordinator's rights have gone, so nothing can put the marks back. */}}
{{- $name := printf "%s-leave" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $nodeRules := `
  - { apiGroups: [''], resources: [nodes], verbs: [list, patch] }
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }` }}
{{- $namespaceRules := `
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, delete] }` }}
{{- include "muster.access" (dict "root" . "name" $name "annotations" $hook "clusterRules" "" "nodeRules" $nodeRules "namespaceRules" $namespaceRules) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{ include "muster.labels" (list . "leave") }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "muster.placement" (list . .Values.coordinator) | nindent 6 }}
      securityContext: { runAsNonRoot: true, runAsUser: 7420, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: leave
          image: {{ include "muster.image" (list . .Values.coordinator) }}
          args:
            - leave-cluster
            - --in-cluster
            {{- include "muster.confinementFlags" . | indent 12 }}
          resources: { requests: { cpu: 100m, memory: 128Mi } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }

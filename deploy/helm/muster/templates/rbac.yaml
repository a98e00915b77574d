{{- /* The rules are in _rules.tpl. */}}
{{- $name := printf "%s-coordinator" .Release.Name }}
{{- $rules := dict "clusterRules" (include "muster.clusterRules" .) "nodeRules" (include "muster.nodeRules" .) "namespaceRules" (include "muster.namespaceRules" .) }}
{{- include "muster.access" (merge (dict "root" . "name" $name "annotations" dict) $rules) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
{{- $lease := `
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, update] }` }}
{{- include "muster.role" (dict "namespace" .Release.Namespace "name" $name "annotations" dict "subjects" $subjects "rules" $lease) }}
{{- if .Values.namespaces }}
{{- /* Where the Ascend device plugin reports on chips. */}}
{{- $reports := `
  - { apiGroups: [''], resources: [configmaps], verbs: [list, watch] }` }}
{{- include "muster.role" (dict "namespace" "kube-system" "name" (printf "%s:%s:reports" .Release.Namespace $name) "annotations" dict "subjects" $subjects "rules" $reports) }}
{{- end }}

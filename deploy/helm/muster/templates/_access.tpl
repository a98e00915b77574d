{{/*
A service account with its rights. Takes a dict: `root`, `name`, `annotations`, and as text `clusterRules`, `nodeRules` and
`namespaceRules`. With `namespaces`, the last become a Role in each.
*/}}
{{- define "muster.access" }}
{{- $values := .root.Values }}
{{- $role := printf "%s:%s" .root.Release.Namespace .name }}
{{- $annotations := toJson .annotations }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" .name "namespace" .root.Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ .name }}, annotations: {{ $annotations }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $role | quote }}, annotations: {{ $annotations }} }
rules:
  {{- .clusterRules }}
  {{- if or $values.markNodes (not $values.namespaces) }}{{ .nodeRules }}{{ end }}
  {{- if not $values.namespaces }}{{ .namespaceRules }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $role | quote }}, annotations: {{ $annotations }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }} }
subjects: {{ $subjects }}
{{- range include "muster.namespaces" .root | fromJsonArray }}
{{- include "muster.role" (dict "namespace" . "name" $role "annotations" $.annotations "subjects" $subjects "rules" $.namespaceRules) }}
{{- end }}
{{- end }}

{{/* A Role and its binding. Takes a dict: `namespace`, `name`, `annotations`, and as text `subjects` and `rules`. */}}
{{- define "muster.role" }}
{{- $metadata := dict "namespace" .namespace "name" .name "annotations" .annotations | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  {{- .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name | quote }} }
subjects: {{ .subjects }}
{{- end }}

{{/* As a JSON list of text. */}}
{{- define "muster.namespaces" -}}
{{- if and .Values.namespaces (not (kindIs "slice" .Values.namespaces)) }}
{{- fail "namespaces must be a list, as in --set 'namespaces={team-a,team-b}'" }}
{{- end }}
{{- .Values.namespaces | default list | toStrings | uniq | toJson }}
{{- end }}

{{/* The flags that match those rights. */}}
{{- define "muster.confinementFlags" -}}
{{- with include "muster.namespaces" . | fromJsonArray }}
- --kubernetes-namespaces={{ join "," . }}
{{- if $.Values.markNodes }}
- --mark-nodes
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "muster.secret" -}}
{{ .Values.existingSecret | default (printf "%s-trust" .Release.Name) }}
{{- end }}

{{/* Takes a list: the root, and the component. */}}
{{- define "muster.labels" -}}
{{ dict "app.kubernetes.io/name" "muster" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson }}
{{- end }}

{{/* Takes a list: the root, and the component's values. */}}
{{- define "muster.image" -}}
{{ printf "%s:%v" (last .).image.repository ((last .).image.tag | default (first .).Chart.AppVersion) | quote }}
{{- end }}

{{/* Takes the same. */}}
{{- define "muster.placement" -}}
imagePullSecrets: {{ (first .).Values.imagePullSecrets | toJson }}
nodeSelector: {{ (last .).nodeSelector | toJson }}
# A node is mended by its agent, and only the coordinator takes the taint off again.
tolerations: {{ append ((last .).tolerations | default list) (dict "key" "muster.dev/unhealthy" "operator" "Exists" "effect" "NoSchedule") | toJson }}
priorityClassName: {{ (last .).priorityClassName | quote }}
# A Service named muster would set MUSTER_PORT and its kin.
enableServiceLinks: false
{{- end }}

{{/* As JSON. Kubernetes lets nobody change a StatefulSet's claim, so one that is installed stays as it is. */}}
{{- define "muster.storage" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
{{- $claim := (first .spec.volumeClaimTemplates).spec }}
{{- dict "size" $claim.resources.requests.storage "className" $claim.storageClassName | toJson }}
{{- else }}
{{- .Values.coordinator.storage | toJson }}
{{- end }}
{{- end }}

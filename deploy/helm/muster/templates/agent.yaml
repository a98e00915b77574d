{{- if .Values.agent.enabled }}
{{- $labels := include "muster.labels" (list . "agent") }}
{{- $values := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10% }
  template:
    metadata:
      labels: {{ $labels }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "muster.placement" (list . $values) | nindent 6 }}
      {{- with $values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # It vouches that a pod has no process left, so it must see them all.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: agent
          image: {{ include "muster.image" (list . $values) }}
          args:
            - run
            - --coordinator=https://{{ include "muster.host" . }}:{{ .Values.coordinator.service.port }}
            - --join-token-file=/trust/join.token
            - --data-dir=/data
            - --host-root=/host
            - --name=$(NODE)
            - --kubernetes-node=$(NODE)
            - --address=$(NODE_ADDRESS)
            {{- range $values.args }}
            - {{ . | quote }}
            {{- end }}
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: NODE_ADDRESS, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }
            {{- range $name, $value := $values.env }}
            - { name: {{ $name | quote }}, value: {{ $value | quote }} }
            {{- end }}
          resources: {{ $values.resources | toJson }}
          # For the chips' devices and the kernel's log.
          securityContext: { privileged: true }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: trust, mountPath: /trust, readOnly: true }
            - { name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer }
            {{- range $index, $path := $values.hostPaths }}
            - { name: vendor-{{ $index }}, mountPath: {{ $path | quote }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: data, hostPath: { path: {{ $values.dataDir | quote }}, type: DirectoryOrCreate } }
        - { name: host, hostPath: { path: / } }
        - name: trust
          secret:
            secretName: {{ include "muster.secret" . }}
            items: [{ key: join.token, path: join.token }]
        {{- range $index, $path := $values.hostPaths }}
        - { name: vendor-{{ $index }}, hostPath: { path: {{ $path | quote }} } }
        {{- end }}
{{- end }}

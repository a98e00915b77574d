{{- $labels := include "muster.labels" (list . "coordinator") }}
{{- $values := .Values.coordinator }}
{{- $storage := include "muster.storage" . | fromJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  type: {{ $values.service.type }}
  selector: {{ $labels }}
  # An agent must still reach a coordinator whose disk is full.
  publishNotReadyAddresses: true
  ports: [{ name: https, port: {{ $values.service.port }}, targetPort: https }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{ $labels }}
spec:
  replicas: 1
  # Otherwise no upgrade replaces a pod that is not ready, such as one with a wrong image.
  podManagementPolicy: Parallel
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ .Release.Name }}-coordinator
      {{- include "muster.placement" (list . $values) | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: join-token
          image: {{ include "muster.image" (list . $values) }}
          # Only once, so that a token that was revoked does not come back.
          command: [sh, -c, 'test -e /data/join.token || install -m 600 /trust/join.token /data/join.token']
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: data, mountPath: /data }
            - { name: trust, mountPath: /trust, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: coordinator
          image: {{ include "muster.image" (list . $values) }}
          args:
            - serve
            - --data-dir=/data
            - --listen=0.0.0.0:7420
            - --advertise=https://{{ include "muster.host" . }}:{{ $values.service.port }}
            - --tls-cert=/trust/tls.crt
            - --tls-key=/trust/tls.key
            - --in-cluster
            - --lease={{ .Release.Namespace }}/muster
            {{- include "muster.confinementFlags" . | indent 12 }}
            {{- with .Values.customResourceMaxPriority }}
            - --custom-resource-max-priority={{ . }}
            {{- end }}
            {{- if .Values.opensandbox }}
            - --opensandbox
            {{- end }}
            {{- range $values.args }}
            - {{ . | quote }}
            {{- end }}
          ports: [{ name: https, containerPort: 7420 }]
          # It listens only once it holds the lease.
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 10
          resources: {{ $values.resources | toJson }}
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - { name: trust, secret: { secretName: {{ include "muster.secret" . }} } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: { requests: { storage: {{ $storage.size }} } }

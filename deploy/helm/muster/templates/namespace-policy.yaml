{{- $namespaces := include "muster.namespaces" . | fromJsonArray }}
{{- if and $namespaces (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
# The coordinator cannot see an object of another namespace, so it could not say why nothing happens.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-namespaces
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [muster.dev], apiVersions: ['*'], resources: ['*'], operations: [CREATE] }
  validations:
    - expression: {{ printf "request.namespace in %s" (toJson $namespaces) | quote }}
      message: {{ printf "Muster works only in these namespaces: %s" (join ", " $namespaces) | quote }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-namespaces
spec: { policyName: {{ .Release.Name }}-namespaces, validationActions: [Deny] }
{{- end }}

{{- /*
Passwords are made inside the cluster, once, so that rendering is repeatable and holds no secret.
*/}}
{{- if not .Values.global.nats.url }}
{{- $hook := dict "root" . "component" "setup" "events" "pre-install,pre-upgrade" "weight" 0 }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "basalt.hookMetadata" $hook }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "basalt.hookMetadata" $hook }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "basalt.hookMetadata" (set $hook "weight" 1) }}
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: basalt-setup}
subjects:
  - {kind: ServiceAccount, name: basalt-setup, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
{{ include "basalt.hookMetadata" (set $hook "weight" 2) }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  template:
    metadata:
      labels: {{- include "basalt.labels" (list . "setup") | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      serviceAccountName: basalt-setup
      {{- include "basalt.podSettings" (list . .Values.nats) | nindent 6 }}
      containers:
        - {{ include "basalt.container" (list . "setup") | indent 10 | trim }}
          args: {{ include "basalt.busUsers" . | splitList " " | toJson }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
{{- end }}

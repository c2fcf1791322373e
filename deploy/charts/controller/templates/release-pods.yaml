{{- /*
After an uninstall, takes Basalt's finalizer off every pod, so that none is stuck in deletion.
It also deletes placeholder pods, and leaves unfinished Jobs as Volcano needs them.
The controller has lost its rights by then, and cannot put the finalizer on another.
With incidentsOnly there is nothing to release, and the Jobs may be those of a live Volcano.
*/}}
{{- if not .Values.incidentsOnly }}
{{- $hook := dict "root" . "component" "release-pods" "events" "post-delete" "weight" 0 }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "basalt.hookMetadata" $hook }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "basalt.hookMetadata" $hook }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "basalt.hookMetadata" (set $hook "weight" 1) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: basalt-release-pods}
subjects:
  - {kind: ServiceAccount, name: basalt-release-pods, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
{{ include "basalt.hookMetadata" (set $hook "weight" 2) }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  template:
    metadata:
      labels: {{- include "basalt.labels" (list . "release-pods") | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      serviceAccountName: basalt-release-pods
      {{- include "basalt.podSettings" (list . .Values) | nindent 6 }}
      containers:
        - {{ include "basalt.container" (list . "controller") | indent 10 | trim }}
          args: [--release-pods]
          resources: {{- toYaml .Values.resources | nindent 12 }}
{{- end }}

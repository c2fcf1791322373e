{{- if .Values.certManager.enabled }}
{{- $labels := include "basalt.labels" (list . .Chart.Name) }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: basalt-admission-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selfSigned: {}
---
# The CA outlives the serving certificates, so replicas that have not reloaded yet stay trusted.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: basalt-admission-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  isCA: true
  commonName: basalt-admission-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: basalt-admission-ca
  issuerRef: {name: basalt-admission-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "basalt.metadata" . }}
spec:
  ca: {secretName: basalt-admission-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "basalt.metadata" . }}
spec:
  dnsNames: [basalt-admission.{{ .Release.Namespace }}.svc]
  secretName: basalt-admission-serving
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "basalt-admission") | toJson }}
{{- end }}

{{- if not .Values.global.nats.url }}
{{- $component := list . "nats" }}
---
apiVersion: v1
kind: Service
metadata:
  name: basalt-nats
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "basalt.labels" $component | nindent 4 }}
spec:
  selector: {{- include "basalt.selector" $component | nindent 4 }}
  ports:
    - {name: client, port: 4222, targetPort: client}
---
apiVersion: v1
kind: Service
metadata:
  name: basalt-nats-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "basalt.labels" $component | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "basalt.selector" $component | nindent 4 }}
  ports:
    - {name: route, port: 6222, targetPort: route}
---
# Always there, because the monitoring port has no authentication and names every consumer.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: basalt-nats
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "basalt.labels" $component | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "basalt.selector" $component | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: client}]
      {{- if .Values.global.networkPolicy.enabled }}
      from: {{- prepend .Values.nats.clientsFrom (dict "podSelector" dict) | toYaml | nindent 8 }}
      {{- end }}
    - ports: [{port: route}]
      from:
        - podSelector:
            matchLabels: {{- include "basalt.selector" $component | nindent 14 }}
{{- end }}

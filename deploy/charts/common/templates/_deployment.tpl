{{/*
A service's Deployment. Takes a dict:
  root     the root context
  flags    the flags that follow from the chart's own values
  files    name to text, mounted in /etc/basalt/config
  secrets  folder in /etc/basalt to the name of the Secret to mount there
  webhook  true if the service answers the API server on port 9443
*/}}
{{- define "basalt.deployment" }}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $component := list $root $root.Chart.Name }}
{{- $flags := dict "namespace" $root.Release.Namespace "stream-replicas" $values.global.nats.replicas }}
{{- $secrets := .secrets | default dict | deepCopy }}
{{- with $values.global.nats.caSecret }}
{{- $_ := set $flags "nats-ca" "/etc/basalt/nats-ca/ca.crt" }}
{{- $_ := set $secrets "nats-ca" . }}
{{- end }}
{{- with $values.nats.credsSecret }}
{{- $_ := set $flags "nats-creds" "/etc/basalt/nats-creds/user.creds" }}
{{- $_ := set $secrets "nats-creds" . }}
{{- end }}
{{- range $extra := list (.flags | default dict) $values.flags }}
{{- range $name, $value := $extra }}
{{- $_ := set $flags $name $value }}
{{- end }}
{{- end }}
{{- $annotations := deepCopy $values.podAnnotations }}
{{- with .files }}
{{- $_ := set $annotations "basalt.sh/config-checksum" (toJson . | sha256sum) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "basalt.metadata" $root }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "basalt.metadata" $root }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "basalt.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "basalt.labels" $component | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "basalt.name" $root }}
      {{- include "basalt.podSettings" (list $root $values) | nindent 6 }}
      {{- include "basalt.spread" $component | nindent 6 }}
      containers:
        - {{ include "basalt.container" $component | indent 10 | trim }}
          args:
            {{- range $name, $value := $flags }}
            - {{ printf "--%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
          env:
            {{- include "basalt.busEnvironment" $root | trim | nindent 12 }}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .webhook }}
            - {name: webhook, containerPort: 9443}
          # The API server goes on calling for a moment after the pod has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml $values.resources | nindent 12 }}
          {{- if or .files $secrets $values.volumeMounts }}
          volumeMounts:
            {{- if .files }}
            - {name: config, mountPath: /etc/basalt/config, readOnly: true}
            {{- end }}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/basalt/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with $values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or .files $secrets $values.volumes }}
      volumes:
        {{- if .files }}
        - name: config
          configMap: {name: {{ include "basalt.name" $root }}}
        {{- end }}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret:
            secretName: {{ quote $secret }}
            {{- if eq $folder "nats-ca" }}
            # It may be the server's own Secret, whose key is not for clients.
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
        {{- with $values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- include "basalt.disruptionBudget" $component }}
{{- end }}

{{/* The kubelet puts the password into the URL, so that it is in no manifest and no argument. */}}
{{- define "basalt.busEnvironment" }}
{{- $url := .Values.global.nats.url }}
{{- $secret := .Values.nats.userSecret }}
{{- if not $url }}
{{- $url = printf "nats://basalt-nats.%s.svc:4222" .Release.Namespace }}
{{- $secret = printf "basalt-nats-%s" .Chart.Name }}
{{- if or .Values.nats.userSecret .Values.nats.credsSecret }}
{{- fail (printf "%s.nats is for a NATS of your own: set global.nats.url too" .Chart.Name) }}
{{- end }}
{{- end }}
{{- with $secret }}
{{- $url = replace "://" "://$(NATS_USERNAME):$(NATS_PASSWORD)@" $url }}
- name: NATS_USERNAME
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: username}
- name: NATS_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: password}
{{- end }}
- name: BASALT_NATS_URL
  value: {{ quote $url }}
{{- end }}

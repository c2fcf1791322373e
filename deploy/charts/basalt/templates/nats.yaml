{{- if not .Values.global.nats.url }}
{{- $nats := .Values.nats }}
{{- $replicas := int .Values.global.nats.replicas }}
{{- $component := list . "nats" }}
{{- if ne (empty $nats.tlsSecret) (empty .Values.global.nats.caSecret) }}
{{- fail "set nats.tlsSecret and global.nats.caSecret together: they may name the same Secret" }}
{{- end }}
{{- $config := dict "nats.conf" (include "basalt.natsConfig" .) "accounts.conf" (.Files.Get "files/accounts.conf") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: basalt-nats
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "basalt.labels" $component | nindent 4 }}
data: {{- toYaml $config | nindent 2 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: basalt-nats
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "basalt.labels" $component | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  serviceName: basalt-nats-peers
  # No server is ready until a quorum is up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "basalt.selector" $component | nindent 6 }}
  template:
    metadata:
      # Without Basalt's version, so that upgrading Basalt does not restart the bus.
      labels: {{- include "basalt.selector" $component | nindent 8 }}
      annotations: {{- merge (dict "basalt.sh/config-checksum" (toJson $config | sha256sum)) $nats.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "basalt.podSettings" (list . $nats) | nindent 6 }}
      {{- include "basalt.spread" $component | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          imagePullPolicy: {{ .Values.global.image.pullPolicy }}
          {{- include "basalt.containerSecurity" . | nindent 10 }}
          command: [nats-server, --config=/etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- range include "basalt.busUsers" . | splitList " " }}
            - name: NATS_{{ upper . }}_PASSWORD
              valueFrom:
                secretKeyRef: {name: basalt-nats-{{ . }}, key: password}
            {{- end }}
            - name: NATS_SINK_SUBJECTS
              value: {{ include "basalt.sinkSubjects" . | quote }}
            {{- if gt $replicas 1 }}
            {{- range until $replicas }}
            - name: NATS_ROUTE_{{ . }}
              value: '"nats://route:$(NATS_ROUTE_PASSWORD)@basalt-nats-{{ . }}.basalt-nats-peers.{{ $.Release.Namespace }}.svc:6222"'
            {{- end }}
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          # Includes catching up with the streams, so that a rolling update never leaves one without a quorum.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml $nats.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
            {{- if $nats.tlsSecret }}
            - {name: tls, mountPath: /etc/nats-tls, readOnly: true}
            - {name: ca, mountPath: /etc/nats-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: basalt-nats}
        {{- if $nats.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote $nats.tlsSecret }}}
        - name: ca
          secret:
            secretName: {{ quote .Values.global.nats.caSecret }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- if not $nats.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- else }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $nats.persistence.size }}}
        {{- end }}
{{- include "basalt.disruptionBudget" $component }}
{{- end }}

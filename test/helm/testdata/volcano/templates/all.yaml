{{- range $name, $app := dict "admission" "admission" "controllers" "controller" "scheduler" "scheduler" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: volcano-{{ $name }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: volcano-{{ $app }}}
  template:
    metadata:
      labels: {app: volcano-{{ $app }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "sandbox.example/busybox:1", command: [sleep, inf]}
{{- end }}
{{- range $verb, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: volcano-admission-service-jobs-{{ $verb }}
webhooks:
  - name: {{ $verb }}job.volcano.sh
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      service: {name: volcano-admission-service, namespace: {{ $.Release.Namespace }}}
    rules:
      - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs], operations: [CREATE, UPDATE]}
{{- end }}
{{- range list "batch Job v1alpha1" "batch CronJob v1alpha1" "bus Command v1alpha1" "flow JobFlow v1alpha1" "flow JobTemplate v1alpha1" "scheduling PodGroup v1beta1" "scheduling Queue v1beta1" }}
{{- $words := splitList " " . }}
{{- $kind := index $words 1 }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.{{ first $words }}.volcano.sh
spec:
  group: {{ first $words }}.volcano.sh
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  scope: {{ eq $kind "Queue" | ternary "Cluster" "Namespaced" }}
  versions:
    - name: {{ last $words }}
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}

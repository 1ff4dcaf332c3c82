{{- if .Values.networkPolicy.enabled }}
{{- $name := include "memsweep.name" . }}
{{- $own := .Values.networkPolicy }}
{{- $published := or (.Values.ingress).enabled (has (.Values.service).type (list "NodePort" "LoadBalancer")) }}
{{- $scales := false }}
{{- range include "memsweep.pools" . | fromJson }}{{ $scales = or $scales .autoscaling.enabled }}{{ end -}}
# Nothing reaches a pod of the release, but what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "memsweep.selector" (list .) | nindent 6 }}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "memsweep.labels" (list . "coordinator") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "memsweep.selector" (list . "coordinator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }]
      {{- /* A published port is of no use unless someone may reach it. */}}
      {{- if or $own.clients (not $published) }}
      from:
        - podSelector:
            matchLabels: {{- include "memsweep.selector" (list .) | nindent 14 }}
        {{- with $own.clients }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
    {{- if or (.Values.metrics).enabled ((.Values.metrics).serviceMonitor).enabled }}
    - ports: [{ port: probes }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ $own.prometheusNamespace | default "monitoring" | quote }} }
    {{- end }}
    {{- if $scales }}
    - ports: [{ port: probes }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote $own.kedaNamespace }} }
    {{- end }}
{{- if not .Values.redis.existingSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-redis
  labels: {{- include "memsweep.labels" (list . "redis") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "memsweep.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: redis }]
      from:
        {{- range list "coordinator" "worker" }}
        - podSelector:
            matchLabels: {{- include "memsweep.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- with $own.workerEgress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-worker
  labels: {{- include "memsweep.labels" (list $ "worker") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "memsweep.selector" (list $ "worker") | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "memsweep.selector" (list $) | nindent 14 }}
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

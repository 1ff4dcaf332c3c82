{{- $name := include "memsweep.name" . }}
{{- $part := list . "coordinator" }}
{{- $own := .Values.service | default dict -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
  {{- with $own.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $own.type | default "ClusterIP" }}
  {{- with $own.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "memsweep.selector" $part | nindent 4 }}
  ports:
    - name: grpc
      port: 7070
      targetPort: grpc
      {{- with $own.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
# This port takes no token and names sweeps, so it stays inside whatever the other Service's type is.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "memsweep.labels" (list . "metrics") | nindent 4 }}
spec:
  selector: {{- include "memsweep.selector" $part | nindent 4 }}
  ports:
    - { name: http-metrics, port: 7071, targetPort: probes }
{{- with (.Values.metrics).serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge (include "memsweep.labels" (list $ "metrics") | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "memsweep.selector" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: http-metrics
      path: /metrics
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

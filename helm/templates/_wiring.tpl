{{/* How to reach the coordinator. */}}
{{- define "memsweep.clientEnv" -}}
- name: MEMSWEEP_COORDINATOR
  value: {{ if .Values.tls.existingSecret }}https{{ else }}http{{ end }}://{{ include "memsweep.name" . }}-coordinator:7070
- name: MEMSWEEP_TOKEN
  valueFrom:
    secretKeyRef: { name: {{ include "memsweep.authSecret" . | quote }}, key: token }
{{- if and .Values.tls.existingSecret .Values.tls.caKey }}
- name: MEMSWEEP_TLS_CA
  value: /etc/memsweep/trust/coordinator.pem
{{- end }}
{{- end }}

{{/* What the coordinator and workers have on top: probes, Redis and the collector. */}}
{{- define "memsweep.serverEnv" -}}
{{ include "memsweep.clientEnv" . }}
- name: MEMSWEEP_PROBES
  value: 0.0.0.0:7071
{{- with .Values.redis.existingSecret }}
- name: MEMSWEEP_REDIS
  valueFrom:
    secretKeyRef: { name: {{ quote . }}, key: url }
{{- if $.Values.redis.caKey }}
- name: MEMSWEEP_REDIS_CA
  value: /etc/memsweep/trust/redis.pem
{{- end }}
{{- else }}
- name: MEMSWEEP_REDIS_PASSWORD
  valueFrom:
    secretKeyRef: { name: {{ include "memsweep.authSecret" . | quote }}, key: redis-password }
- name: MEMSWEEP_REDIS
  value: redis://:$(MEMSWEEP_REDIS_PASSWORD)@{{ include "memsweep.name" . }}-redis:6379
{{- end }}
{{- with .Values.telemetry }}
{{- if .endpoint }}
{{- include "memsweep.env" (merge (dict "OTEL_EXPORTER_OTLP_ENDPOINT" .endpoint "OTEL_EXPORTER_OTLP_PROTOCOL" .protocol) .env) }}
{{- with .existingSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom:
    secretKeyRef: { name: {{ quote . }}, key: headers }
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Each of the next two takes the root and the pod's values. */}}
{{- define "memsweep.mounts" -}}
- { name: tmp, mountPath: /tmp }
- { name: trust, mountPath: /etc/memsweep/trust, readOnly: true }
{{- with concat ((first .).Values.extraVolumeMounts | default list) ((last .).extraVolumeMounts | default list) }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Only certificates are taken from these Secrets, and never a private key. */}}
{{- define "memsweep.volumes" -}}
{{- $all := (first .).Values -}}
- { name: tmp, emptyDir: {} }
- name: trust
  projected:
    sources:
      {{- range $name, $of := dict "coordinator" $all.tls "redis" $all.redis }}
      {{- if and $of.existingSecret $of.caKey }}
      - secret:
          name: {{ quote $of.existingSecret }}
          items: [{ key: {{ quote $of.caKey }}, path: {{ $name }}.pem }]
      {{- end }}
      {{- end }}
      {{- with $all.caBundle }}
      {{- if and .existingConfigMap .existingSecret }}{{ fail "caBundle: give existingConfigMap or existingSecret, not both" }}{{ end }}
      {{- if or .existingConfigMap .existingSecret }}
      - {{ if .existingSecret }}secret{{ else }}configMap{{ end }}:
          name: {{ or .existingConfigMap .existingSecret | quote }}
          items: [{ key: {{ .key | default "ca.crt" | quote }}, path: bundle.pem }]
      {{- end }}
      {{- end }}
{{- with concat ($all.extraVolumes | default list) ((last .).extraVolumes | default list) }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Planning a large sweep can keep a coordinator from answering for a while, so liveness is patient. */}}
{{- define "memsweep.probes" -}}
startupProbe:
  httpGet: { path: /live, port: probes }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
readinessProbe:
  httpGet: { path: /ready, port: probes }
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
livenessProbe:
  httpGet: { path: /live, port: probes }
  periodSeconds: 30
  timeoutSeconds: 30
  failureThreshold: 10
{{- end }}

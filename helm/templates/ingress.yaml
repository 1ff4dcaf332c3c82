{{- if (.Values.ingress).enabled }}
{{- $name := printf "%s-coordinator" (include "memsweep.name" .) }}
{{- $own := .Values.ingress }}
{{- $grpc := dict "nginx.ingress.kubernetes.io/backend-protocol" (ternary "GRPC" "GRPCS" (empty .Values.tls.existingSecret)) }}
{{- if not $own.hosts }}{{ fail "ingress.hosts: name one, as in ingress.hosts[0].host=memsweep.example.org" }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" (list . "coordinator") | nindent 4 }}
  annotations: {{- mergeOverwrite $grpc ($own.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- with $own.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $own.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $own.hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list (dict "path" "/")) }}
          - path: {{ quote .path }}
            pathType: {{ .pathType | default "Prefix" }}
            backend:
              service: { name: {{ $name }}, port: { name: grpc } }
          {{- end }}
    {{- end }}
{{- end }}

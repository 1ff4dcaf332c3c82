{{- if not .Values.auth.existingSecret }}
{{- $name := include "memsweep.authSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" (list .) | nindent 4 }}
data:
  {{- range list "token" "redis-password" "ui-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}

{{- if not .Values.redis.existingSecret }}
{{- $name := printf "%s-redis" (include "memsweep.name" .) }}
{{- $part := list . "redis" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  selector: {{- include "memsweep.selector" $part | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  replicas: 1
  # Two at once would each allow the whole of a rate limit.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "memsweep.podMetadata" (list . .Values.redis (include "memsweep.selector" $part) dict) | nindent 6 }}
    spec:
      {{- include "memsweep.pod" (list . .Values.redis.scheduling) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          {{- include "memsweep.restricted" . | nindent 10 }}
          command: [redis-server]
          # It keeps nothing, since the coordinator fills its lanes again.
          args: [--bind, 0.0.0.0, --port, "6379", --save, "", --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ include "memsweep.authSecret" . | quote }}, key: redis-password }
          ports:
            - { name: redis, containerPort: 6379 }
          {{- range $probe, $seconds := dict "readinessProbe" 10 "livenessProbe" 30 }}
          {{ $probe }}:
            exec: { command: [redis-cli, -e, -p, "6379", ping] }
            periodSeconds: {{ $seconds }}
            timeoutSeconds: {{ $seconds }}
          {{- end }}
{{- end }}

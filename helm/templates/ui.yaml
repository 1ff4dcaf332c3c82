{{- if (.Values.ui).enabled }}
{{- $name := printf "%s-ui" (include "memsweep.name" .) }}
{{- $own := .Values.ui }}
{{- $part := list . "ui" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "memsweep.podMetadata" (list . $own (include "memsweep.labels" $part) dict) | nindent 6 }}
    spec:
      {{- include "memsweep.pod" (list . $own.scheduling) | nindent 6 }}
      containers:
        - name: ui
          {{- include "memsweep.container" (list . $own) | nindent 10 }}
          args:
            - ui
            - --listen=0.0.0.0:7072
            {{- range $own.hosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
          env:
            {{- include "memsweep.clientEnv" . | nindent 12 }}
            {{- include "memsweep.ownEnv" (list .) | nindent 12 }}
            - name: MEMSWEEP_UI_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "memsweep.authSecret" . | quote }}, key: ui-token }
          ports:
            - { name: http, containerPort: 7072 }
          {{- /* Every request needs the token. */}}
          readinessProbe: { tcpSocket: { port: http } }
          livenessProbe: { tcpSocket: { port: http } }
          volumeMounts: {{- include "memsweep.mounts" (list . $own) | nindent 12 }}
      volumes: {{- include "memsweep.volumes" (list . $own) | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  selector: {{- include "memsweep.selector" $part | nindent 4 }}
  ports:
    - { name: http, port: 7072, targetPort: http }
{{- if and .Values.networkPolicy.enabled $own.clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: http }]
      from: {{- toYaml $own.clients | nindent 8 }}
{{- end }}
{{- end }}

{{- $name := printf "%s-coordinator" (include "memsweep.name" .) }}
{{- $own := .Values.coordinator }}
{{- $part := list . "coordinator" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
data:
  # The coordinator reads it again when it changes, so its pod has no checksum of it.
  coordinator.toml: {{ toJson $own.ceilings }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  # A store has one writer.
  replicas: 1
  serviceName: {{ $name }}
  # Or an upgrade that mends a bad setting would wait for ever for the broken pod to be ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "memsweep.podMetadata" (list . $own (include "memsweep.labels" $part) dict) | nindent 6 }}
    spec:
      {{- include "memsweep.pod" (list . $own.scheduling) | nindent 6 }}
      terminationGracePeriodSeconds: 45
      containers:
        - name: coordinator
          {{- include "memsweep.container" (list . $own) | nindent 10 }}
          args:
            - coordinator
            - --listen=0.0.0.0:7070
            - --store=/var/lib/memsweep/{{ $own.store }}
            - --lease={{ $own.lease }}
            - --config=/etc/memsweep/settings/coordinator.toml
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/etc/memsweep/identity/tls.crt
            - --tls-key=/etc/memsweep/identity/tls.key
            {{- end }}
          env:
            {{- include "memsweep.serverEnv" . | nindent 12 }}
            {{- /* `memsweep delete` has SQLite copy the store, which only its volume has room for. */}}
            {{- include "memsweep.ownEnv" (list . (dict "SQLITE_TMPDIR" "/var/lib/memsweep")) | nindent 12 }}
            {{- with ($own.notify).existingSecret }}
            - name: MEMSWEEP_NOTIFY
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: url }
            - { name: MEMSWEEP_NOTIFY_STALL, value: "{{ $own.notify.stall }}" }
            {{- end }}
          ports:
            - { name: grpc, containerPort: 7070 }
            - { name: probes, containerPort: 7071 }
          {{- include "memsweep.probes" . | nindent 10 }}
          volumeMounts:
            {{- include "memsweep.mounts" (list . $own) | nindent 12 }}
            - { name: store, mountPath: /var/lib/memsweep }
            - { name: settings, mountPath: /etc/memsweep/settings, readOnly: true }
            {{- if .Values.tls.existingSecret }}
            - { name: identity, mountPath: /etc/memsweep/identity, readOnly: true }
            {{- end }}
      volumes:
        {{- include "memsweep.volumes" (list . $own) | nindent 8 }}
        - { name: settings, configMap: { name: {{ $name }} } }
        {{- with .Values.tls.existingSecret }}
        - { name: identity, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- with $own.storage.existingClaim }}
        - { name: store, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- end }}
  {{- if not $own.storage.existingClaim }}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ $own.storage.size }} } }
        {{- with $own.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}

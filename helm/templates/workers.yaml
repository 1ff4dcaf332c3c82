{{- range $pool, $own := include "memsweep.pools" . | fromJson }}
{{- $name := printf "%s-worker-%s" (include "memsweep.name" $) $pool }}
{{- $part := list $ "worker" $pool }}
{{- $annotations := dict }}
{{- $env := dict }}
{{- $hasFiles := and $own.sweepFiles $.Values.sweep.files }}
{{- if $hasFiles }}
{{- /* New pods have an edit at once, where a volume takes a minute or more. */}}
{{- $_ := set $annotations "checksum/files" (toJson $.Values.sweep.files | sha256sum) }}
{{- $_ := set $env "MEMSWEEP_SYSTEMS_DIR" "/etc/memsweep/sweep" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "memsweep.podMetadata" (list $ $own (include "memsweep.labels" $part) $annotations) | nindent 6 }}
    spec:
      {{- include "memsweep.pod" (list $ $own.scheduling) | nindent 6 }}
      # The drain, and then the last of its telemetry.
      terminationGracePeriodSeconds: {{ add $own.drainSeconds 45 }}
      containers:
        - name: worker
          {{- include "memsweep.container" (list $ $own) | nindent 10 }}
          args:
            - worker
            - --drain={{ $own.drainSeconds }}s
            {{- with $own.concurrency }}
            - --concurrency={{ . }}
            {{- end }}
            {{- range $own.lanes }}
            - {{ include "memsweep.literal" (print "--lanes=" .) }}
            {{- end }}
            {{- range $own.allowSystems }}
            - {{ include "memsweep.literal" (print "--allow-system=" .) }}
            {{- end }}
            {{- range $variable, $origin := $own.keyOrigins }}
            - {{ include "memsweep.literal" (print "--key-origin=" $variable "=" $origin) }}
            {{- end }}
          env:
            {{- include "memsweep.serverEnv" $ | nindent 12 }}
            {{- include "memsweep.ownEnv" (list $ $env $own.env) | nindent 12 }}
          {{- with $own.secrets }}
          envFrom:
            {{- range . }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          {{- end }}
          ports:
            - { name: probes, containerPort: 7071 }
          {{- include "memsweep.probes" $ | nindent 10 }}
          volumeMounts:
            {{- include "memsweep.mounts" (list $ $own) | nindent 12 }}
            {{- if $hasFiles }}
            - { name: sweep, mountPath: /etc/memsweep/sweep, readOnly: true }
            {{- end }}
      volumes:
        {{- include "memsweep.volumes" (list $ $own) | nindent 8 }}
        {{- if $hasFiles }}
        - { name: sweep, configMap: { name: {{ include "memsweep.name" $ }}-sweep } }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  # Or workers that had lost their coordinator would block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "memsweep.selector" $part | nindent 6 }}
{{- with $own.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "workers.%s.autoscaling: minReplicas is above maxReplicas" $pool) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "memsweep.labels" $part | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }} }
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  cooldownPeriod: {{ .cooldownSeconds }}
  pollingInterval: 10
  advanced:
    # KEDA's own name for it could be too long.
    horizontalPodAutoscalerConfig: { name: {{ $name }} }
  triggers:
    - type: metrics-api
      metadata:
        url: http://{{ include "memsweep.name" $ }}-metrics.{{ $.Release.Namespace }}.svc:7071/demand?lanes={{ join "," $own.lanes | urlquery }}
        valueLocation: jobs
        targetValue: {{ quote .jobsPerWorker }}
{{- end }}
{{- end }}
{{- end }}

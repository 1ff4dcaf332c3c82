{{- define "memsweep.sweepJob" -}}
{{- $own := .Values.sweep -}}
{{- $name := include "memsweep.name" . -}}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "run" -}}
backoffLimit: 3
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{ type: DisruptionTarget, status: "True" }]
    # Bad input, or unscored questions: both need a person.
    - action: FailJob
      onExitCodes: { containerName: run, operator: In, values: [2, 3] }
template:
  metadata: {{- include "memsweep.podMetadata" (list . $own (include "memsweep.selector" (list . "sweep")) $annotations) | nindent 4 }}
  spec:
    {{- include "memsweep.pod" (list . $own.scheduling) | nindent 4 }}
    restartPolicy: Never
    initContainers:
      - name: wait
        {{- include "memsweep.container" (list . $own) | nindent 8 }}
        command: [sh, -c, 'sleep "$DELAY"; until memsweep status; do sleep 1; done']
        env:
          {{- include "memsweep.clientEnv" . | nindent 10 }}
          {{- include "memsweep.ownEnv" (list .) | nindent 10 }}
          - name: DELAY
            valueFrom:
              configMapKeyRef: { name: {{ $name }}-sweep-delay, key: seconds }
        volumeMounts: {{- include "memsweep.mounts" (list . $own) | nindent 10 }}
    containers:
      - name: run
        {{- include "memsweep.container" (list . $own) | nindent 8 }}
        {{- /* `run` exits with 3 on SIGTERM too, so a pod that is deleted would fail the Job. */}}
        command: [sh, -c, 'trap ''kill $!; exit 143'' TERM; memsweep "$@" & wait $!', sh]
        args:
          - run
          - /etc/memsweep/sweep/sweep.toml
          {{- range $own.args }}
          - {{ include "memsweep.literal" . }}
          {{- end }}
        env:
          {{- include "memsweep.clientEnv" . | nindent 10 }}
          {{- include "memsweep.ownEnv" (list . (dict "MEMSWEEP_OWNER" (include "memsweep.owner" .)) $own.env) | nindent 10 }}
        volumeMounts:
          {{- include "memsweep.mounts" (list . $own) | nindent 10 }}
          - { name: sweep, mountPath: /etc/memsweep/sweep, readOnly: true }
          {{- if $own.dataClaim }}
          - { name: datasets, mountPath: /datasets, readOnly: true }
          {{- end }}
    volumes:
      {{- include "memsweep.volumes" (list . $own) | nindent 6 }}
      - { name: sweep, configMap: { name: {{ $name }}-sweep } }
      {{- with $own.dataClaim }}
      - { name: datasets, persistentVolumeClaim: { claimName: {{ quote . }}, readOnly: true } }
      {{- end }}
{{- end }}

{{- $name := printf "%s-sweep" (include "memsweep.name" .) }}
{{- $labels := include "memsweep.labels" (list . "sweep") }}
{{- $files := merge (dict "sweep.toml" .Values.sweep.file) .Values.sweep.files | toJson }}
{{- if or .Values.sweep.file .Values.sweep.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data: {{ $files }}
{{- end }}

{{- if .Values.sweep.file }}
{{- range concat .Values.sweep.args (keys .Values.sweep.env) }}
{{- if regexMatch "^(--fresh|--run-budget|MEMSWEEP_FRESH$|MEMSWEEP_RUN_BUDGET$)" . }}
{{- fail (printf "sweep: %s would spend again whenever the Job's pod is replaced; use `version` or `budget_usd` in the file" .) }}
{{- end }}
{{- end }}
{{- $job := include "memsweep.sweepJob" . }}

{{- /*
A Job cannot be changed, so it is named for its content, and an upgrade that changes none of that does
not submit again. One that has failed would fail every `helm upgrade --wait`, so it is replaced under a
name that ends in this revision. Later upgrades keep that name.
*/}}
{{- $first := printf "%s-%s" $name (print $files $job | sha256sum | trunc 8) }}
{{- $kept := "" }}
{{- $fresh := $first }}
{{- range (lookup "batch/v1" "Job" .Release.Namespace "").items }}
{{- if hasPrefix $first .metadata.name }}
{{- $failed := false }}
{{- range (.status).conditions }}
{{- $failed = or $failed (and (has .type (list "Failed" "FailureTarget")) (eq .status "True")) }}
{{- end }}
{{- if $failed }}{{ $fresh = printf "%s-%d" $first $.Release.Revision }}{{ else }}{{ $kept = .metadata.name }}{{ end }}
{{- end }}
{{- end }}
---
# Apart from the Job, which would otherwise differ between an install and an upgrade.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-delay
  labels: {{- $labels | nindent 4 }}
data:
  seconds: {{ ternary (dig "upgradeDelaySeconds" 90 .Values.sweep) 0 .Release.IsUpgrade | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $kept | default $fresh }}
  labels: {{- $labels | nindent 4 }}
spec: {{- $job | nindent 2 }}
{{- end }}

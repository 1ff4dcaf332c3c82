{{- $own := .Values.sweep }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-output-log-policy" "hook-failed" }}
{{- /* Uninstalling removes no hook's pod. */}}
{{- $_ := set $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" -}}
# Runs the built-in sample, which calls nothing, through the coordinator, Redis and a worker.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "memsweep.name" . }}-test
  {{- include "memsweep.podMetadata" (list . $own (include "memsweep.labels" (list . "test")) $hook) | nindent 2 }}
spec:
  {{- include "memsweep.pod" (list . $own.scheduling) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "memsweep.container" (list . $own) | nindent 6 }}
      # Fresh, or a second test would find its results kept and need no worker.
      args: [run, --name=helm-test, --fresh=bm25]
      env:
        {{- include "memsweep.clientEnv" . | nindent 8 }}
        {{- include "memsweep.ownEnv" (list . (dict "MEMSWEEP_OWNER" (include "memsweep.owner" .))) | nindent 8 }}
      volumeMounts: {{- include "memsweep.mounts" (list . $own) | nindent 8 }}
  volumes: {{- include "memsweep.volumes" (list . $own) | nindent 4 }}

{{/* `helm upgrade --reuse-values` brings no defaults for newer values, so those are read as in (.Values.a).b. */}}

{{/* Short enough for "-worker-" and a pool's name to follow within 63 characters. */}}
{{- define "memsweep.name" -}}
{{- $name := ternary .Release.Name (printf "%s-memsweep" .Release.Name) (contains "memsweep" .Release.Name) | replace "." "-" -}}
{{- /* A Service's name begins with a letter. */ -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "memsweep-%s" (trimSuffix "-memsweep" $name) }}{{ end -}}
{{- if gt (len $name) 39 }}{{ $name = printf "%s-%s" (trunc 32 $name | trimSuffix "-") (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* Each of the next two takes the root, a component, and for a worker its pool. */}}
{{- define "memsweep.selector" -}}
app.kubernetes.io/name: memsweep
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- if gt (len .) 1 }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}
{{- if gt (len .) 2 }}
memsweep/pool: {{ index . 2 | quote }}
{{- end }}
{{- end }}

{{- define "memsweep.labels" -}}
{{ include "memsweep.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The pools that are enabled, each laid over the defaults. */}}
{{- define "memsweep.pools" -}}
{{- $pools := dict -}}
{{- range $name, $own := .Values.workers }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) (deepCopy $own) -}}
{{- if $pool.enabled }}{{ $_ := set $pools $name $pool }}{{ end -}}
{{- end }}
{{- toJson $pools -}}
{{- end }}

{{/* A pod's labels and annotations. It takes the root, the pod's values, and the chart's own labels as YAML and annotations. */}}
{{- define "memsweep.podMetadata" -}}
{{- $all := (first .).Values -}}
{{- $own := index . 1 -}}
labels: {{- merge (index . 2 | fromYaml) ($own.podLabels | default dict) ($all.podLabels | default dict) | toYaml | nindent 2 }}
{{- with merge (dict) (index . 3) ($own.podAnnotations | default dict) ($all.podAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "memsweep.serviceAccount" -}}
{{- with .Values.serviceAccount }}{{ if .name }}{{ .name }}{{ else if .create }}{{ include "memsweep.name" $ }}{{ end }}{{ end -}}
{{- end }}

{{/* What every pod has. It takes the root and the pod's `scheduling`. */}}
{{- define "memsweep.pod" -}}
{{- $root := first . -}}
{{- $ids := dict "runAsUser" 10001 "runAsGroup" 10001 "fsGroup" 10001 -}}
{{- $context := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- range $key, $value := ternary $root.Values.podSecurityContext $ids (hasKey $root.Values "podSecurityContext") }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $context $key $value }}{{ end }}
{{- end -}}
automountServiceAccountToken: false
{{- with include "memsweep.serviceAccount" $root }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- /* They would be variables that begin with MEMSWEEP_. */}}
enableServiceLinks: false
securityContext: {{- toYaml $context | nindent 2 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with last . }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "memsweep.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* What every container of ours has. It takes the root, and values with `resources` and perhaps `image`. */}}
{{- define "memsweep.container" -}}
{{- $root := first . -}}
{{- $image := mergeOverwrite (deepCopy $root.Values.image) ((last .).image | default dict) -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{- toYaml (last .).resources | nindent 2 }}
{{- /* So that `kubectl describe` shows why it ended. */}}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "memsweep.restricted" . }}
{{- end }}

{{/* Kubernetes would take $(NAME) in a value or an argument for a variable. */}}
{{- define "memsweep.literal" -}}
{{ toString . | replace "$" "$$" | quote }}
{{- end }}

{{- define "memsweep.env" -}}
{{- range $name, $value := . }}
- name: {{ quote $name }}
  value: {{ include "memsweep.literal" $value }}
{{- end }}
{{- end }}

{{/* A home that can be written, and the CA. It takes the root, then maps of variables, of which the later wins. */}}
{{- define "memsweep.ownEnv" -}}
{{- $env := dict "HOME" "/tmp" -}}
{{- with (first .).Values.caBundle }}
{{- if or .existingConfigMap .existingSecret }}
{{- $file := "/etc/memsweep/trust/bundle.pem" }}
{{- $env = merge $env (dict "SSL_CERT_FILE" $file "SSL_CERT_DIR" "/etc/ssl/certs" "NODE_EXTRA_CA_CERTS" $file) }}
{{- end }}
{{- end }}
{{- range rest . }}{{ $env = mergeOverwrite $env . }}{{ end }}
{{- include "memsweep.env" $env }}
{{- end }}

{{/* The user's name would change with the user id. */}}
{{- define "memsweep.owner" -}}
{{ .Values.sweep.owner | default .Release.Name }}
{{- end }}

{{- define "memsweep.authSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-auth" (include "memsweep.name" .)) }}
{{- end }}

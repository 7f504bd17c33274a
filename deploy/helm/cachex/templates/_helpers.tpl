{{- define "cachex.name" -}}
{{- contains "cachex" .Release.Name | ternary .Release.Name (printf "%s-cachex" .Release.Name) -}}
{{- end -}}

{{- define "cachex.selector" -}}
app.kubernetes.io/name: cachex
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cachex.labels" -}}
{{ include "cachex.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the chart's context as `root`, and optionally `suffix`, `labels` and `annotations`. */}}
{{- define "cachex.metadata" -}}
metadata:
  name: {{ include "cachex.name" .root }}{{ .suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "cachex.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* As JSON. Helm drops a key that was left empty, with its defaults. */}}
{{- define "cachex.config" -}}
{{- merge (.Values.config | default dict | deepCopy) (dict "bpf" dict "cpuset" dict "scheduler" dict "page_cache" dict) | toJson -}}
{{- end -}}

{{- define "cachex.image" -}}
{{- $image := .Values.image | default dict -}}
{{- $repository := required "no image is published. Build deploy/Dockerfile, push it, and set image.repository" $image.repository -}}
{{- $tag := $image.tag | default .Chart.AppVersion -}}
{{- if not (regexMatch "[:@][^/]*$" $repository) -}}
{{- printf "%s:%v" $repository (kindIs "string" $tag | ternary $tag (int64 $tag)) -}}
{{- else if $image.tag -}}
{{- fail "image.repository has a tag or a digest already. Remove that, or image.tag" -}}
{{- else -}}
{{- $repository -}}
{{- end -}}
{{- end -}}

{{/* Takes the chart's context as `root`, and the user's `labels`, which win. As JSON. */}}
{{- define "cachex.operatorLabels" -}}
{{- $labels := .labels | default dict | deepCopy -}}
{{- with .root.Values.kubePrometheusStack -}}
{{- $_ := merge $labels (dict "release" (toString .)) -}}
{{- end -}}
{{- toJson $labels -}}
{{- end -}}

{{/* As JSON. A node need match only one term, so each of the user's terms gets our conditions. */}}
{{- define "cachex.affinity" -}}
{{- $real := list
  (dict "key" "kubernetes.io/arch" "operator" "In" "values" (list "amd64" "arm64"))
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet"))
  (dict "key" "node-role.kubernetes.io/virtual-node" "operator" "DoesNotExist") -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- $nodes := $affinity.nodeAffinity | default dict -}}
{{- $required := $nodes.requiredDuringSchedulingIgnoredDuringExecution | default dict -}}
{{- $terms := $required.nodeSelectorTerms | default (list dict) -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $real) -}}
{{- end -}}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
{{- set $affinity "nodeAffinity" $nodes | toJson -}}
{{- end -}}

{{/* Not empty if the settings need the BPF maps. */}}
{{- define "cachex.usesMaps" -}}
{{- with include "cachex.config" . | fromJson -}}
{{- if or .bpf.enabled .bpf.cgroup_exposure .scheduler.enabled .page_cache.enabled }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if they also load BPF programs. */}}
{{- define "cachex.loadsPrograms" -}}
{{- with include "cachex.config" . | fromJson -}}
{{- if or .bpf.cgroup_exposure .scheduler.enabled }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- define "cachex.securityContext" -}}
readOnlyRootFilesystem: true
{{- if .Values.restricted }}
{{- if or (include "cachex.usesMaps" .) (include "cachex.config" . | fromJson).cpuset.enabled }}
{{- fail "the BPF maps and the policies need privileges. Turn them off, or set restricted=false" }}
{{- end }}
runAsNonRoot: true
runAsUser: 65534
runAsGroup: 65534
{{- else }}
# Kubernetes gives added capabilities only to UID 0.
runAsUser: 0
runAsGroup: 0
{{- end }}
{{- if (include "cachex.config" . | fromJson).page_cache.enabled }}
# Nothing less opens a device of the node.
privileged: true
{{- else }}
allowPrivilegeEscalation: false
seccompProfile: {{ toJson .Values.seccompProfile }}
capabilities:
  drop: [ALL]
  {{- if not .Values.restricted }}
  add:
    - SYS_NICE
    - IPC_LOCK
    # To run the web process as nobody, and to end it.
    - SETUID
    - SETGID
    - KILL
    {{- if include "cachex.usesMaps" . }}
    - BPF
    {{- end }}
    {{- if include "cachex.loadsPrograms" . }}
    - PERFMON
    {{- end }}
  {{- end }}
{{- end }}
{{- end -}}

{{- $config := include "cachex.config" . | fromJson -}}
{{- $colorsCgroups := and $config.page_cache.enabled $config.page_cache.cgroups -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "cachex.metadata" (dict "root" .) }}
spec:
  selector:
    matchLabels:
      {{- include "cachex.selector" . | nindent 6 }}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      labels:
        {{- merge (include "cachex.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toJson }}
      affinity: {{ include "cachex.affinity" . }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      imagePullSecrets:
        {{- range (.Values.image | default dict).pullSecrets }}
        - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
        {{- end }}
      {{- if $config.cpuset.enabled }}
      # To see how many threads the listed cgroups run, and whether they pin themselves.
      hostPID: true
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: cachex
          image: {{ include "cachex.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --config.file=/etc/cachex/cachex.yaml
            # The brackets suit both IPv4 and IPv6. Loopback is for kubectl port-forward.
            - --web.listen-address=[$(POD_IP)]:{{ .Values.port }}
            - --web.listen-address=127.0.0.1:{{ .Values.port }}
            {{- if .Values.webConfigSecret }}
            - --web.config.file=/etc/cachex-web/web.yml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          # Neither asks for a reading, so a node that cannot be measured does not stall a rollout.
          {{- range $probe := list "readinessProbe" "livenessProbe" }}
          {{ $probe }}:
            {{- if $.Values.webConfigSecret }}
            tcpSocket: {port: metrics}
            {{- else }}
            httpGet: {path: /-/healthy, port: metrics}
            {{- end }}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "cachex.securityContext" . | nindent 12 }}
          volumeMounts:
            # The whole folder: a file mounted by subPath never changes.
            - {name: config, mountPath: /etc/cachex, readOnly: true}
            - {name: palette, mountPath: /run/cachex}
            {{- if .Values.webConfigSecret }}
            - {name: web, mountPath: /etc/cachex-web, readOnly: true}
            {{- end }}
            {{- if include "cachex.usesMaps" . }}
            - {name: pins, mountPath: /run/pins}
            {{- end }}
            {{- if $config.cpuset.enabled }}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: cpuset-journal, mountPath: /run/cachex/cpuset}
            - {name: cpu-manager, mountPath: /var/lib/kubelet/cpu_manager_state, readOnly: true}
            {{- else if or (include "cachex.loadsPrograms" .) $colorsCgroups }}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            {{- end }}
            {{- if or $config.bpf.cgroup_exposure $colorsCgroups }}
            - {name: pod-names, mountPath: /var/log/pods, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "cachex.name" . }}}}
        - {name: palette, emptyDir: {medium: Memory}}
        {{- with .Values.webConfigSecret }}
        - {name: web, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if include "cachex.usesMaps" . }}
        - {name: pins, hostPath: {path: /sys/fs/bpf/cachex, type: DirectoryOrCreate}}
        {{- end }}
        {{- if $config.cpuset.enabled }}
        - {name: cpuset-journal, hostPath: {path: /run/cachex/cpuset, type: DirectoryOrCreate}}
        - {name: cpu-manager, hostPath: {path: /var/lib/kubelet/cpu_manager_state, type: File}}
        {{- end }}
        {{- if or $config.cpuset.enabled (include "cachex.loadsPrograms" .) $colorsCgroups }}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        {{- end }}
        {{- if or $config.bpf.cgroup_exposure $colorsCgroups }}
        - {name: pod-names, hostPath: {path: /var/log/pods, type: Directory}}
        {{- end }}

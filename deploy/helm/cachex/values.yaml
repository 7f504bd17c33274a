image:
  # Where you pushed the image of deploy/Dockerfile. None is published, so this has no default.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The agent's settings, as in docs/examples/cachex.yaml. A change reaches the running pods through
# their ConfigMap, in a minute or two. Turning one of the five switches below on or off also changes
# the pods' privileges, and so replaces them.
config:
  cpuset:
    # Adds the node's PID namespace, its cgroups for writing, /run/cachex/cpuset for the journal, and
    # a read-only view of kubelet's cpu_manager_state.
    enabled: false
    # Paths below the node's cgroup root, or units: see docs/cpuset.md.
    cgroups: []
  bpf:
    # Adds CAP_BPF, and the node's /sys/fs/bpf/cachex.
    enabled: false
    # Also adds CAP_PERFMON, and read-only views of the node's cgroups and /var/log/pods.
    cgroup_exposure: false
  scheduler:
    # Adds CAP_BPF, CAP_PERFMON and the node's /sys/fs/bpf/cachex.
    enabled: false
  page_cache:
    # Makes the pods privileged. The node must have loaded the module.
    enabled: false
    # Whose files: pods as `cachex top` names them, the node's units, or cgroup paths. A list adds
    # read-only views of the node's cgroups and /var/log/pods. With none, only scans are colored.
    cgroups: []

# true meets the restricted Pod Security Standard: not root, and no capability. On a busy node fewer
# pauses then hold, so neighbor rates come more slowly. It rules out the five switches above.
restricted: false

# Some runtimes' default profile blocks io_uring, by which the probe keeps its pages in place.
seccompProfile: {type: RuntimeDefault}

port: 10197
# A Secret with TLS and passwords in web.yml, and the files that it names.
webConfigSecret: ""
extraArgs: []

# The limit has room for a rebuild with probe.memory_limit at its default. No cgroup is charged for
# page_cache.pool_size, so add that to the request, and so to the limit.
# On a full node the CPU request is all that the agent gets. It uses about 2m for each vCPU, but in
# bursts, and much more while it starts. Above 16 vCPUs, request 6m for each.
# Set no CPU limit: a throttled window is a lost one.
resources:
  requests: {cpu: 100m, memory: 96Mi}
  limits: {memory: 384Mi}

# Both add to ours: Linux on amd64 or arm64, and neither Fargate nor a virtual node.
nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: ""
podLabels: {}
podAnnotations: {}
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

# The name of your kube-prometheus-stack release, as `helm list -A` shows it. That turns on the three
# below, and gives the first two the label `release`, without which its Prometheus ignores them.
kubePrometheusStack: ""

# These two need the Prometheus Operator. `labels` are those that its selectors ask for.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Adds instance_type and zone. Prometheus must be allowed to list and watch nodes.
  nodeLabels: true
  # More fields of the endpoint, such as scheme, tlsConfig and basicAuth. Relabelings follow ours.
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
  # More groups, such as those of docs/examples/overrides.yml.
  extraGroups: []

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

import json
import re
import shlex

import pytest
import yaml

from harness import CACHEX, ROOT
from monitoring import RULES
from shipped import CHART, EVERY_OPTION, TOOLS, VERSION, needs_tools, output, pod_of, render

pytestmark = needs_tools
MONITORING = {"SYS_NICE", "IPC_LOCK", "SETUID", "SETGID", "KILL"}


def host_paths(pod):
    return {volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}


def test_it_lints_and_has_the_programs_version():
    output(TOOLS / "helm", "lint", "--strict", CHART, "--set=image.repository=example.org/cachex")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION


def test_the_default_is_a_daemonset_that_cannot_be_throttled_or_stall():
    objects = render(nodeSelector={"pool": "a", "kubernetes.io/arch": "arm64"})
    assert {kind for kind, _ in objects} == {"ConfigMap", "DaemonSet"}
    pod = pod_of(objects)
    [container] = pod["containers"]
    assert pod["nodeSelector"] == {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64",
        "pool": "a",
    }
    assert container["resources"]["requests"]["cpu"] == "100m"
    assert container["resources"]["limits"] == {"memory": "384Mi"}
    assert container["readinessProbe"]["httpGet"]["path"] == "/-/healthy"


@pytest.mark.parametrize(
    ("config", "added", "paths"),
    [
        ({}, set(), set()),
        ({"bpf": {"enabled": True}}, {"BPF"}, {"/sys/fs/bpf/cachex"}),
        (
            {"scheduler": {"enabled": True}},
            {"BPF", "PERFMON"},
            {"/sys/fs/bpf/cachex", "/sys/fs/cgroup"},
        ),
        (
            {"bpf": {"cgroup_exposure": True}},
            {"BPF", "PERFMON"},
            {"/sys/fs/bpf/cachex", "/sys/fs/cgroup", "/var/log/pods"},
        ),
    ],
)
def test_each_feature_adds_only_its_own_privileges(config, added, paths):
    pod = pod_of(render(config=config))
    context = pod["containers"][0]["securityContext"]
    assert "privileged" not in context
    assert set(context["capabilities"]["add"]) == MONITORING | added
    assert host_paths(pod) == paths


def test_cpuset_gets_the_nodes_threads_and_cgroups_and_a_journal_that_outlasts_the_pod():
    assert "hostPID" not in pod_of(render())
    config = {"cpuset": {"enabled": True, "cgroups": ["a"]}, "scheduler": {"enabled": True}}
    pod = pod_of(render(config=config))
    mounts = [one for one in pod["containers"][0]["volumeMounts"] if one["name"] == "cgroups"]
    assert pod["hostPID"] and mounts == [{"name": "cgroups", "mountPath": "/sys/fs/cgroup"}]
    assert host_paths(pod) >= {"/run/cachex/cpuset", "/var/lib/kubelet/cpu_manager_state"}


def test_a_list_for_the_page_cache_adds_the_nodes_cgroups_and_pod_names():
    def paths(**page_cache):
        return host_paths(pod_of(render(config={"page_cache": page_cache})))

    added = set(paths(enabled=True, cgroups=["shop/backup"])) - set(paths(enabled=True))
    assert added == {"/sys/fs/cgroup", "/var/log/pods"}
    assert not paths(cgroups=["shop/backup"])


def test_a_changed_setting_reaches_the_agent_and_leaves_the_pods_alone(tmp_path):
    changed = render(config={"probe": {"interval": "7s", "memory_limit": "128Mi"}})
    assert changed["DaemonSet", "cachex"] == render()["DaemonSet", "cachex"]
    (tmp_path / "cachex.yaml").write_text(changed["ConfigMap", "cachex"]["data"]["cachex.yaml"])
    assert "interval: 7s" in output(CACHEX, "check-config", tmp_path / "cachex.yaml")


def test_the_schema_has_every_setting_and_no_other():
    example = yaml.safe_load((ROOT / "docs/examples/cachex.yaml").read_text())
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]
    known = {name: set(section["properties"]) for name, section in schema["properties"].items()}
    assert known == {name: set(section) for name, section in example.items()}
    del example["bpf"]["pin_path"]
    render(config=example)
    render(config={"probe": {"max_pause": 0, "interval": "1.5 Seconds"}})


@pytest.mark.parametrize(
    "values",
    [
        {"config": None},
        {"config": dict.fromkeys(["probe", "bpf", "scheduler", "page_cache"])},
        dict.fromkeys(["resources", "podLabels", "nodeSelector", "affinity", "podMonitor"]),
    ],
)
def test_a_key_may_be_left_empty(values, tmp_path):
    settings = render(**values)["ConfigMap", "cachex"]["data"]["cachex.yaml"]
    (tmp_path / "cachex.yaml").write_text(settings)
    assert "pin_path: /run/pins" in output(CACHEX, "check-config", tmp_path / "cachex.yaml")


@pytest.mark.parametrize(
    ("image", "named"),
    [
        ({"repository": "example.org:5000/a"}, f"example.org:5000/a:{VERSION}"),
        ({"repository": "example.org/a", "tag": 20240101}, "example.org/a:20240101"),
        ({"repository": "example.org/a@sha256:12"}, "example.org/a@sha256:12"),
    ],
)
def test_an_image_is_named_as_users_do(image, named):
    pod = pod_of(render(image={**image, "pullSecrets": ["a", {"name": "b"}]}))
    assert pod["containers"][0]["image"] == named
    assert pod["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]


def test_a_users_relabelings_follow_ours():
    more = {"action": "labeldrop", "regex": "container"}
    objects = render(podMonitor={"enabled": True, "endpoint": {"relabelings": [more]}})
    [endpoint] = objects["PodMonitor", "cachex"]["spec"]["podMetricsEndpoints"]
    assert (endpoint["port"], endpoint["interval"]) == ("metrics", "30s")
    assert endpoint["relabelings"][0]["targetLabel"] == "instance"
    assert endpoint["relabelings"][-1] == more


def test_the_documented_command_makes_what_kube_prometheus_stack_selects():
    manual = (ROOT / "docs/kubernetes.md").read_text().replace("\\\n", "")
    [command] = re.findall(r"(?m)^helm install (.*)", manual)
    text = output(TOOLS / "helm", "template", *shlex.split(command), cwd=ROOT)
    labels = [(each["kind"], each["metadata"]["labels"]) for each in yaml.safe_load_all(text)]
    # Its Prometheus selects by the name of its own release, and its sidecar by the other label.
    selected = [kind for kind, each in labels if each.get("release") == "kube-prometheus-stack"]
    assert sorted(selected) == ["PodMonitor", "PrometheusRule"]
    boards = [kind for kind, each in labels if each.get("grafana_dashboard") == "1"]
    assert boards == ["ConfigMap"] * len(list((ROOT / "dashboards/grafana").glob("*.json")))


def test_a_users_own_release_label_wins():
    objects = render(kubePrometheusStack=7, podMonitor={"labels": {"release": "mine"}})
    assert objects["PodMonitor", "cachex"]["metadata"]["labels"]["release"] == "mine"
    assert objects["PrometheusRule", "cachex"]["metadata"]["labels"]["release"] == "7"


def test_each_term_of_a_users_affinity_keeps_off_fargate_and_virtual_nodes():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    [ours] = pod_of(render())["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
    named = {
        (each["operator"], value)
        for each in ours["matchExpressions"]
        for value in each.get("values", [])
    }
    assert named == {
        ("In", "amd64"),
        ("In", "arm64"),
        ("NotIn", "fargate"),
        ("NotIn", "virtual-kubelet"),
    }

    pool = {"key": "pool", "operator": "Exists"}
    name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}

    def affinity(*terms):
        return {"nodeAffinity": {required: {"nodeSelectorTerms": list(terms)}}, "podAffinity": {}}

    merged = pod_of(render(affinity=affinity({"matchExpressions": [pool]}, name)))["affinity"]
    assert merged == affinity({"matchExpressions": [pool, *ours["matchExpressions"]]}, name | ours)


def test_rules_and_dashboards_arrive_unchanged():
    objects = render(**EVERY_OPTION)
    files = [yaml.safe_load((RULES / name).read_text()) for name in ["recording.yml", "alerts.yml"]]
    groups = [group for file in files for group in file["groups"]]
    assert objects["PrometheusRule", "cachex"]["spec"]["groups"] == groups
    for name in ["fleet", "vm"]:
        board = objects["ConfigMap", f"cachex-dashboard-{name}"]["data"][f"cachex-{name}.json"]
        shipped = (ROOT / f"dashboards/grafana/cachex-{name}.json").read_text()
        assert json.loads(board) == json.loads(shipped)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "set image.repository"),
        ({"restricted": True, "config": {"bpf": {"enabled": True}}}, "set restricted=false"),
        # The agent would take each of these, and then lack the privileges for it.
        ({"config": {"scheduler": {"enabled": "on"}}}, "boolean"),
        ({"config": {"page-cache": {"enabled": True}}}, "page-cache"),
        ({"config": {"bpf": {"pin_path": "/elsewhere"}}}, "Remove config.bpf.pin_path"),
        ({"config": {"probe": {"intervall": "2s"}}}, "intervall"),
        ({"config": {"probe": {"interval": 2}}}, "interval"),
        ({"config": {"probe": {"interval": "2 moons"}}}, "interval"),
        ({"image": {"repository": "example.org/cachex:1", "tag": "2"}}, "has a tag"),
        ({"podmonitor": {"enabled": True}}, "podmonitor"),
    ],
)
def test_a_mistake_is_refused_by_name(values, message):
    with pytest.raises(RuntimeError, match=message):
        render(**values)


def test_the_workflow_lints():
    output(TOOLS / "actionlint", ROOT / ".github/workflows/test.yml")

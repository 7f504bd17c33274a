"""The packaged chart against a real API server, in a network namespace that has only loopback."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from harness import running, wait_for
from shipped import DIST, EVERY_OPTION, TOOLS, VERSION, needs_tools, output, pod_of, render

pytestmark = needs_tools
PACKAGED = DIST / f"cachex-{VERSION}.tgz"


def stand_in_definition(kind):
    """The Prometheus Operator's kinds, without their schemas."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


class Cluster:
    def __init__(self, inside, folder):
        self.inside = inside
        self.environment = {"KUBECONFIG": folder / "kubeconfig", "HOME": folder, "PATH": "/usr/bin"}

    def run(self, program, *arguments, **options):
        return output(*self.inside, TOOLS / program, *arguments, env=self.environment, **options)

    def create(self, objects, *flags):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
        return self.run("kubectl", "apply", "--validate=strict", *flags, "-f-", input=listed)

    def is_ready(self):
        try:
            return self.run("kubectl", "get", "namespace", "default")
        except RuntimeError:
            return False


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    key = folder / "key"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": "token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as stack:
        start = 'ip link set lo up && echo isolated && exec "$0" --data-dir "$1"'
        etcd = stack.enter_context(
            running("unshare", "--net", "sh", "-c", start, TOOLS / "etcd", folder / "etcd")
        )
        wait_for(lambda: etcd.check_alive() and "isolated" in etcd.log(), "the namespace")
        started = Cluster(["nsenter", "--net", f"--target={etcd.process.pid}"], folder)
        api_server = stack.enter_context(
            running(
                *started.inside,
                TOOLS / "kube-apiserver",
                *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
                *("--endpoint-reconciler-type=none", "--etcd-servers=http://127.0.0.1:2379"),
                *(f"--cert-dir={folder}", f"--token-auth-file={folder / 'tokens'}"),
                *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
                *("--service-account-issuer=test", "--disable-admission-plugins=ServiceAccount"),
                "--allow-privileged",
            )
        )
        wait_for(lambda: api_server.check_alive() and started.is_ready(), "the server", every=1)
        started.create(map(stand_in_definition, ["PodMonitor", "PrometheusRule"]))
        started.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield started


@pytest.mark.parametrize(
    "values",
    [{}, {"restricted": True}, EVERY_OPTION, {"config": {"page_cache": {"enabled": True}}}],
    ids=["default", "restricted", "every option", "page cache"],
)
def test_it_takes_every_object(cluster, values):
    objects = render(PACKAGED, **values).values()
    answer = cluster.create(objects, "--dry-run=server", "--warnings-as-errors")
    assert answer.count("created (server dry run)") == len(objects)


def test_it_would_notice_a_broken_daemonset(cluster):
    objects = render(PACKAGED)
    pod_of(objects)["volumes"].pop()
    with pytest.raises(RuntimeError, match="Not found"):
        cluster.create(objects.values(), "--dry-run=server")


def test_only_restricted_pods_enter_a_restricted_namespace(cluster):
    cluster.run("kubectl", "create", "namespace", "strict")
    label = "pod-security.kubernetes.io/enforce=restricted"
    cluster.run("kubectl", "label", "namespace", "strict", label)

    def admit(**values):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "strict"}}
        cluster.create([{**pod, "spec": pod_of(render(PACKAGED, **values))}], "--dry-run=server")

    admit(restricted=True)
    with pytest.raises(RuntimeError, match="violates PodSecurity"):
        admit()


def test_pods_go_only_to_real_nodes(cluster):
    nodes = {
        "plain": {},
        "arm": {"kubernetes.io/arch": "arm64"},
        "mainframe": {"kubernetes.io/arch": "s390x"},
        "auto-mode": {"eks.amazonaws.com/compute-type": "auto"},
        "fargate": {"eks.amazonaws.com/compute-type": "fargate"},
        "azure-virtual": {"type": "virtual-kubelet"},
        "oracle-virtual": {"node-role.kubernetes.io/virtual-node": ""},
    }
    linux = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    cluster.create(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": linux | labels}}
        for name, labels in nodes.items()
    )
    cluster.create(render(PACKAGED).values())

    def get(*words):
        return cluster.run("kubectl", "get", *words)

    with running(
        *cluster.inside,
        TOOLS / "kube-controller-manager",
        f"--kubeconfig={cluster.environment['KUBECONFIG']}",
        *("--controllers=daemonset", "--leader-elect=false", "--secure-port=0"),
    ) as controller:
        wanted = "-ojsonpath={.status.desiredNumberScheduled}"
        wait_for(
            lambda: controller.check_alive() and get("daemonset", "cachex", wanted) != "0",
            "the pods",
            every=1,
        )
    pods = get(
        "pods", "-lapp.kubernetes.io/instance=cachex", "-ojsonpath={..matchFields..values[0]}"
    )
    assert sorted(pods.split()) == ["arm", "auto-mode", "plain"]


def test_an_upgrade_of_the_settings_starts_no_rollout(cluster):
    install = [
        "helm",
        "upgrade",
        "--install",
        "one",
        PACKAGED,
        "--set=image.repository=a.example/b",
    ]
    cluster.run(*install, "--set=dashboards.enabled=true,prometheusRule.enabled=true")
    cluster.run(*install, "--set=config.probe.interval=7s")
    assert "interval: 7s" in cluster.run("kubectl", "get", "configmap", "one-cachex", "-oyaml")
    generation = "-ojsonpath={.metadata.generation}"
    assert cluster.run("kubectl", "get", "daemonset", "one-cachex", generation) == "1"

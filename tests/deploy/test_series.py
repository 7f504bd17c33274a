import json
import re

from fleet_targets import one_vm
from harness import ROOT
from monitoring import RULES
from shipped import output

BOARD = json.loads((ROOT / "dashboards/grafana/cachex-fleet.json").read_text())
FLEET_QUERIES = [target["expr"] for panel in BOARD["panels"] for target in panel.get("targets", [])]
RECORDED = set(re.findall(r"record: (\S+)", (RULES / "recording.yml").read_text()))


def test_one_llc_16_colors_and_8_vcpus_take_under_180_series():
    series = one_vm()
    assert sum(name.startswith("cachex_color_") for name in series) == 32
    assert sum(name.startswith("cachex_cpu_") for name in series) == 3 * 8
    source = (ROOT / "src/report/metrics.cpp").read_text()
    served = set(re.findall(r'\.add\(\s*"(cachex_\w+)"', source))
    # These come only without a reading, in place of the slowdown, or with bpf.cgroup_exposure.
    apart = "cachex_(probe_down_info|slowdown_signal.*|cgroup_.*|neighbor_eviction_ratio.*)"
    uncounted = served - {name.partition("{")[0] for name in series}
    assert len(served) > 40
    assert [name for name in uncounted if not re.fullmatch(apart, name)] == []
    # Of the rules for a VM, two give a series only while its probe or a policy is off.
    recorded = [name for name in RECORDED if re.match("cachex:(vm_|llc_|target)", name)]
    # Prometheus adds `up` and four scrape_* of its own.
    assert len(series) + 5 + len(recorded) - 2 < 180


def test_fleet_panels_and_alerts_read_only_recorded_series():
    alerts = re.findall(r"(?s)expr: (.*?)\n +for:", (RULES / "alerts.yml").read_text())
    assert FLEET_QUERIES and alerts
    for expression in FLEET_QUERIES + alerts:
        names = set(re.findall(r"\b(?:cachex|process)[\w:]+", expression))
        assert names and names <= RECORDED, expression


def test_remote_write_sends_just_what_the_fleet_dashboard_reads():
    output("promtool", "check", "config", RULES / "remote-write.yml")
    [kept] = re.findall(r"regex: (.*)", (RULES / "remote-write.yml").read_text())
    read = set(re.findall(r"cachex:[\w:]+", " ".join(FLEET_QUERIES)))
    assert {name for name in RECORDED if re.fullmatch(kept, name)} == read

"""docs/reference.md lists what the program has, and nothing else."""

import json
import re
import subprocess
from contextlib import suppress
from unittest import SkipTest

import pytest

from harness import CACHEX, ROOT

REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def section(title):
    return REFERENCE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def output(*arguments):
    return subprocess.run([CACHEX, *arguments], check=False, capture_output=True, text=True).stdout


def documented_metrics():
    """The labels of each."""
    metrics = {}
    for table in section("Metrics").split("\n\n"):
        common = set(re.findall(r"^\| [^|]*with the label `(\w+)`", table))
        for names in re.findall(r"(?m)^\| (`.*?`) \|", table):
            for name, labels in re.findall(r"`(cachex_\w+)(?:\{(.*?)\})?`", names):
                metrics[name] = common | set(filter(None, labels.split(",")))
    return metrics


# Some are served only with a scheduler or a module, which no test loads on this machine.
def test_it_lists_every_metric_that_the_program_can_serve():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.cpp"))
    added = re.findall(r'\badd\w*\(\s*(?:metrics,\s*)?"(cachex_\w+)"', source)
    assert set(documented_metrics()) == set(added)


def test_served_metrics_have_the_listed_labels(reading_agent):
    documented = documented_metrics()
    with suppress(SkipTest):  # Without colors it serves fewer.
        reading_agent.wait_for_colors()
    served = [series for series in reading_agent.metrics() if series.startswith("cachex_")]
    assert len(served) > 30
    for series in served:
        name = re.sub(r"_(bucket|sum|count)$", "", series.partition("{")[0])
        assert set(re.findall(r'(\w+)="', series)) - {"le"} == documented[name], series


def test_it_lists_every_command_and_flag():
    rows = dict(re.findall(r"(?m)^\| `cachex ([\w-]+)(.*?)` \|", section("Commands")))
    assert set(rows) == set(re.findall(r"(?m)^  ([a-z][\w-]+)  ", output("--help")))
    common = {"--help", "--version", "--path.sysfs", "--path.procfs"}
    rows["agent"] = (ROOT / "docs" / "configuration.md").read_text()
    for command, usage in rows.items():
        flags = set(re.findall(r"(?m)^  (?:-\w,)?(--[\w.-]+)", output(command, "--help")))
        assert flags - common == set(re.findall(r"--\w[\w.-]*\w", usage)) - common, command


@pytest.mark.x86
def test_it_lists_every_field_of_the_json():
    probe = json.loads(output("probe", "--json", "--duration=1s"))
    names = [*probe, *probe["slowdown"], *probe["cpus"][0], *probe["llcs"][0]]
    fields = {name.removesuffix("_uncertainty") for name in names}
    assert fields == set(re.findall(r"`([a-z]\w*)`", section("`probe --json`")))

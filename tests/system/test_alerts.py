import re
import subprocess
import sys

from harness import ROOT, running, wait_for
from monitoring import RULES, UNPACKED

PROMTOOL = UNPACKED / "bin" / "promtool"


def test_each_alert_fires_and_stays_quiet():
    subprocess.run([PROMTOOL, "test", "rules", ROOT / "tests/system/alerts_test.yml"], check=True)


def test_the_shipped_files_are_valid():
    rules = [RULES / "recording.yml", RULES / "alerts.yml", ROOT / "docs/examples/overrides.yml"]
    subprocess.run([PROMTOOL, "check", "rules", "--lint-fatal", *rules], check=True)
    subprocess.run([PROMTOOL, "check", "config", "--syntax-only", RULES / "scrape.yml"], check=True)


def test_each_alert_links_to_its_section_of_the_runbook_and_none_pages():
    alerts = (RULES / "alerts.yml").read_text()
    names = re.findall(r"alert: (\w+)", alerts)
    assert re.findall(r"runbook\.md#(\w+)", alerts) == [name.lower() for name in names]
    assert re.findall(r"(?m)^## (Cachex\w+)$", (ROOT / "docs/runbook.md").read_text()) == names
    assert set(re.findall(r"severity: (\w+)", alerts)) == {"info", "warning"}


def test_the_demo_follows_a_real_reading_to_a_webhook(tmp_path):
    # Whatever the neighbors do, their rate is at least 0.
    overrides = tmp_path / "overrides.yml"
    overrides.write_text(
        "groups: [{name: any-reading, rules: ["
        "{record: 'cachex:override', labels: {name: hot_rate}, expr: vector(0)},"
        "{record: 'cachex:override', labels: {name: busy_cpus}, expr: vector(0)}]}]"
    )
    with running(sys.executable, ROOT / "scripts/lib/demo.py", "--overrides", overrides) as demo:
        wait_for(lambda: demo.check_alive() and "firing: CachexLlcHot" in demo.log(), "the alert")
        output = wait_for(lambda: "#cachexllchot" in demo.log() and demo.log(), "all of it")
    agent = re.search(r"Status page +http://(\S+)/", output)[1]
    assert re.search(rf"On {agent}, neighbors evict each line of LLC \d+ \d+ times", output)
    assert demo.process.returncode == 0

"""Debian's Prometheus on loopback."""

import json
import urllib.parse
from contextlib import contextmanager

from harness import fetch, free_port, running, wait_for


class Prometheus:
    def __init__(self, address):
        self.address = address

    def api(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        return json.loads(fetch(url))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def wait_for_result(self, expression):
        return wait_for(lambda: self.query(expression), expression)


def job(name, target, **labels):
    return {"job_name": name, "static_configs": [{"targets": [target], "labels": labels}]}


@contextmanager
def prometheus(directory, jobs, **more_config):
    intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = directory / "prometheus.yml"
    config.write_text(json.dumps({"global": intervals, "scrape_configs": jobs, **more_config}))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={directory / 'data'}"]
    with running("prometheus", *flags, f"--web.listen-address={address}"):
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "Prometheus")
        yield Prometheus(address)

"""`cachex why` against a mock server, a real Prometheus and the real CPU."""

import base64
import functools
import json
import random
import ssl
import subprocess
import time

import pytest

from harness import CACHEX, free_port
from made_up_history import CAUSES, METRICS, answer_from, matrix, mock_prometheus
from monitoring import prometheus

SECRET = "s3cr3t-w0rd"


def why(*arguments):
    done = subprocess.run([CACHEX, "why", *arguments], check=False, capture_output=True, text=True)
    assert SECRET not in done.stdout + done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return done


def ask(url, *flags, query="latency_seconds", instance="vm"):
    return why("--prometheus", url, "--query", query, "--instance", instance, *flags)


@functools.cache
def history():
    """The latency follows the sibling thread alone."""
    chance = random.Random(1)
    made = {name: [chance.random() / 5 for _ in range(4000)] for name in [*CAUSES, *METRICS]}
    return made | {"latency": [0.01 + 0.05 * busy for busy in made["sibling"]]}


def usual(query, times):
    return 200, answer_from(history(), query, times)


def with_latency(body_of):
    return lambda query, times: usual(query, times) if "cachex" in query else (200, body_of(times))


def test_it_needs_the_ca_and_sends_the_token(tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=mock"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out crt"
    subprocess.run(make.split(), cwd=tmp_path, capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    (tmp_path / "token").write_text(f"\ufeff{SECRET}\r\n\r\n")
    token = ["--token-file", tmp_path / "token"]
    with mock_prometheus(usual, tls) as mock:
        assert "--ca-file" in ask(mock.url, *token).stderr
        assert not mock.authorizations
        found = json.loads(ask(mock.url, *token, "--ca-file", tmp_path / "crt", "--json").stdout)
    assert set(mock.authorizations) == {f"Bearer {SECRET}"}
    assert found["explained"]
    assert [one["cause"] for one in found["causes"]] == ["sibling"]
    assert found["causes"][0]["cost"] == pytest.approx(0.005, rel=0.1)
    assert found["held_out_error"] < 0.01 < found["constant_error"]


def test_secrets_stay_out_of_what_it_prints(tmp_path):
    (tmp_path / "token").write_text(SECRET)
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()

    def echo(*_):
        return 422, json.dumps({"status": "error", "error": f"{mock.authorizations[-1]} {SECRET}"})

    with mock_prometheus(echo) as mock:
        assert "Bearer ***" in ask(mock.url, "--token-file", tmp_path / "token").stderr
        assert "Basic ***" in ask(mock.url.replace("//", f"//me:{SECRET}@")).stderr
        assert mock.authorizations[-1] == f"Basic {basic}"
        assert "--token-file" in ask(mock.url, "--token-file", SECRET).stderr
        assert "not an address" in ask(f"{mock.url}?token={SECRET}").stderr
    closed = f"me:{SECRET}@127.0.0.1:{free_port()}"
    assert "no usable answer from http://127.0.0.1" in ask(closed).stderr
    assert "--prometheus" in why(f"http://{closed}").stderr


def error(kind, text):
    return json.dumps({"status": "error", "errorType": kind, "error": text})


@pytest.mark.parametrize(
    ("status", "body_of", "exit_status", "words"),
    [
        (400, lambda _: error("bad_data", "parse error\x1b[2J"), 2, "bad_data: parse error"),
        (503, lambda _: error("timeout", "query timed out"), 1, "shorter --range"),
        (401, lambda _: "Unauthorized", 1, "--token-file"),
        (302, lambda _: "", 1, "Redirects are not followed"),
        (200, lambda _: "<html>", 1, "not one of Prometheus's API"),
        (200, lambda _: "[" * 100000, 1, "not one of Prometheus's API"),
        (200, lambda t: matrix(t, ({}, [1] * 99))[:-30], 1, "not one of Prometheus's API"),
        (200, lambda _: " " * (17 << 20), 1, "more than 16 MiB"),
        (200, lambda t: matrix(t, warnings=["store is down"]), 2, "store is down"),
        (200, lambda t: matrix(t, ({}, ["NaN", "+Inf"])), 2, "only NaN"),
        (200, lambda t: matrix(t, ({"pod": "a"}, [1]), ({"pod": "b"}, [1])), 2, "2 series"),
        (200, lambda t: matrix(t, ({}, [1] * 99)), 2, 'with the instance "vm"'),
    ],
)
def test_it_names_what_is_wrong_with_an_answer(status, body_of, exit_status, words):
    with mock_prometheus(lambda _, times: (status, body_of(times))) as mock:
        done = ask(mock.url)
    assert (done.returncode, done.stdout) == (exit_status, "")
    assert words in done.stderr


def test_it_uses_a_partial_answer_and_says_so():
    def two_pods_in_turn(times):
        latency = history()["latency"][-len(times) :]
        first, second = ({"pod": "a"}, latency[:300]), ({"pod": "b"}, ["NaN"] * 350 + latency[350:])
        return matrix(times, first, second, warnings=["one store is down"])

    with mock_prometheus(with_latency(two_pods_in_turn)) as mock:
        text = ask(mock.url + "/api/v1/").stdout
    assert text.startswith("The host explains")
    assert "50 of 721 points" in text
    assert "one store is down" in text


def test_it_widens_a_window_that_holds_no_two_scrapes_of_the_agent():
    def answer(query, times):
        too_short = "cachex" in query and "[60s]" in query
        return (200, matrix(times)) if too_short else usual(query, times)

    with mock_prometheus(answer) as mock:
        assert ask(mock.url, query="rate(latency[1m])").returncode == 0


@pytest.mark.parametrize("command", ["why", "top"])
@pytest.mark.parametrize("scheme", ["", "https://"])
def test_an_address_without_its_flag_keeps_its_password(command, scheme):
    arguments = [CACHEX, command, f"{scheme}me:{SECRET}@localhost:9"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "localhost:9" in done.stderr
    assert SECRET not in done.stdout + done.stderr


def test_it_does_not_explain_a_mere_trend():
    with mock_prometheus(with_latency(lambda t: matrix(t, ({}, range(1, 9999))))) as mock:
        found = json.loads(ask(mock.url, "--json").stdout)
    assert (found["explained"], found["causes"]) == (False, [])


def backfill(directory, instance):
    """Writes two hours in which a batch job's evictions slow a service now and then."""
    chance = random.Random(1)
    label = f"instance={json.dumps(instance, ensure_ascii=False)}"
    series, counters, evicting = {}, {}, False
    for moment in range(int(time.time()) - 7200, int(time.time()), 15):
        evicting ^= chance.random() < 0.05
        own = 0.2 * evicting + chance.random() / 50
        rates = {f'lost_cpu_seconds_total{{cause="{c}",': chance.random() / 20 for c in CAUSES}
        rates["busy_seconds_total{"] = 1
        rates["steal_seconds_total{"] = chance.random() / 100
        rates['cgroup_runqueue_seconds_total{cgroup="web",'] = chance.random() / 100
        counters = {name: counters.get(name, 0) + 15 * rate for name, rate in rates.items()}
        values = counters | {"own_slowdown_ratio{": own, "test_seconds{": 0.01 + 0.05 * own}
        values |= {f'slowdown_ratio{{cause="{cause}",': 0.025 for cause in CAUSES}
        values |= {'cgroup_polluter{cgroup="batch",': 1} if evicting else {}
        for name, value in values.items():
            series.setdefault(name, []).append(f"cachex_{name}{label}}} {value} {moment}\n")
    (directory / "samples").write_text("".join(map("".join, series.values())) + "# EOF\n")
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(command, cwd=directory, capture_output=True, check=True)


def test_a_real_prometheus_takes_its_queries(tmp_path):
    instance = 'vm "1"} \\ ü+&{0}:10197'
    backfill(tmp_path, instance)
    with prometheus(tmp_path, []) as server:
        query = "avg_over_time(cachex_test_seconds[1m])"
        found = json.loads(ask(server.address, "--json", query=query, instance=instance).stdout)
        assert "parse error" in ask(server.address, query="rate(").stderr
        month = ask(server.address, "--range=30d", query=query, instance=instance)
    assert found["causes"][0]["cause"] == "own_work"
    assert found["advice"][0].startswith('Move "batch" to another VM')
    assert not any("Not tested" in note for note in found["notes"])
    assert "cannot tell" in month.stderr


@pytest.mark.parametrize(
    ("arguments", "exit_status", "words"),
    [
        ([], 2, "nothing to explain"),
        (["--query=up"], 2, "requires --prometheus"),
        (["--", "no-such-program"], 2, "there is no program"),
        (["--", "sh", "-c", "echo broken >&2; exit 3"], 1, "broken"),
        (["--duration=5s", "--", "sleep", "0.2"], 2, "too short"),
    ],
)
def test_it_refuses_at_once(arguments, exit_status, words):
    done = why(*arguments)
    assert done.returncode == exit_status
    assert words in done.stderr


@pytest.mark.x86
def test_it_repeats_a_command(tmp_path):
    done = why("--json", "--duration=5s", "--", "sh", "-c", f"echo >>{tmp_path}/runs; sleep 0.02")
    runs = len((tmp_path / "runs").read_text())
    if done.returncode != 0:
        # A loaded machine may fit too few runs into the time.
        assert "--duration" in done.stderr
        return
    found = json.loads(done.stdout)
    assert runs > len(found["measured"]) == len(found["predicted"]) >= 30
    assert found["explained"] == bool(found["causes"])
    assert found["mean"] > 0.015

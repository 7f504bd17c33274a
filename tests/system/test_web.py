import gzip
import http.client
import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from harness import CACHEX, agent, fetch, process_status, running, wait_for


def connect(server):
    return http.client.HTTPConnection(server.address, timeout=60)


def has_ended(pid):
    with suppress(OSError):
        return process_status(pid)["State"].startswith("Z")
    return True


def test_routes_methods_and_gzip_on_one_kept_connection(idle_agent):
    client = connect(idle_agent)

    def ask(path, method="GET", **headers):
        client.request(method, path, headers=headers)
        response = client.getresponse()
        return response, response.read()

    response, body = ask("/metrics?x=1", **{"Accept-Encoding": "deflate, gzip"})
    kept = client.sock
    assert response.headers["Content-Encoding"] == "gzip"
    for name in ["cpu_seconds_total", "resident_memory_bytes", "open_fds", "start_time_seconds"]:
        assert f"\nprocess_{name} " in gzip.decompress(body).decode()
    assert ask("/metrics", **{"Accept-Encoding": "gzip;q=0"})[1].startswith(b"# HELP")
    assert ask("/-/healthy")[1] == b"Healthy.\n"
    assert ask("/", "HEAD")[0].headers["Content-Type"].startswith("text/html")
    assert ask("/nope")[0].status == 404
    assert client.sock is kept
    assert ask("/metrics", "POST")[0].status == 405


@pytest.mark.parametrize(
    ("target", "status", "start"),
    [
        ("http://vm.example:10197/metrics?x=/", 200, b"# HELP"),
        ("HTTPS://[::1]/-/healthy", 200, b"Healthy"),
        ("http://metrics", 200, b"<!"),
        ("http://vm.example/nope/metrics", 404, b"Not found"),
    ],
)
def test_a_target_may_be_a_whole_url(idle_agent, target, status, start):
    client = connect(idle_agent)
    client.request("GET", target)
    response = client.getresponse()
    assert (response.status, response.read(len(start))) == (status, start)


def test_several_addresses_ipv6_and_another_path():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with agent("--web.listen-address", "[::1]:0", "--web.telemetry-path=/other") as server:
        second = wait_for(lambda: re.search(r"listens on (\[::1\]:\d+)", server.log()), "IPv6")[1]
        assert "cachex_build_info" in server.get("/other")
        assert 'href="./other"' in fetch(f"http://{second}/")


def test_a_socket_from_systemd():
    with socket.create_server(("127.0.0.1", 0)) as passed:
        script = (
            f'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" agent --web.systemd-socket 3<&{passed.fileno()}'
        )
        with running("bash", "-c", script, CACHEX, pass_fds=[passed.fileno()]):
            assert fetch(f"http://127.0.0.1:{passed.getsockname()[1]}/-/healthy") == "Healthy.\n"
    result = subprocess.run(
        [CACHEX, "agent", "--web.systemd-socket"], capture_output=True, check=False
    )
    assert (result.returncode, b"passed no socket" in result.stderr) == (1, True)


def test_more_idle_connections_than_it_keeps_do_not_lock_a_scrape_out(idle_agent):
    with ExitStack() as stack:
        for _ in range(700):
            stack.enter_context(idle_agent.connect()).send(b"GET /met")
        assert "cachex_probe_up" in idle_agent.metrics()


@pytest.mark.parametrize(
    "request_start",
    [b"GET /", b"GET / HTTP/1.1\r\nX: ", b"GET / HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n"],
)
def test_an_oversized_request_gets_no_page(idle_agent, request_start):
    answer = b""
    with idle_agent.connect() as client, suppress(ConnectionError):
        client.sendall(request_start + b"a" * (1 << 20))
        answer = client.recv(100)
    assert answer == b"" or answer.startswith(b"HTTP/1.1 4")
    assert idle_agent.metrics()["cachex_web_restarts_total"] == 0


def test_the_web_process_has_no_privilege_and_comes_back(idle_agent):
    idle_agent.metrics()
    first = idle_agent.web_process()
    status = process_status(first)
    assert {int(status[field], 16) for field in ["CapInh", "CapPrm", "CapEff", "CapAmb"]} == {0}
    assert status["NoNewPrivs"] == "1"
    assert "0" not in status["Uid"].split()
    os.kill(first, signal.SIGKILL)
    idle_agent.wait_until(lambda now: now["cachex_web_restarts_total"] == 1, "a new web process")
    assert idle_agent.web_process() != first


def test_the_web_process_ends_with_its_parent(idle_agent):
    idle_agent.metrics()
    child = idle_agent.web_process()
    idle_agent.process.kill()
    assert wait_for(lambda: has_ended(child), "the web process to end")


def test_a_hung_agent_serves_no_old_rates(reading_agent):
    reading_agent.process.send_signal(signal.SIGSTOP)
    try:
        metrics = reading_agent.wait_until(lambda now: not now["cachex_probe_up"], "the expiry")
        readings = "_rate|slowdown(?!_signal_seconds_total)|retention_s"
        assert not [series for series in metrics if re.search(readings, series)]
        assert "No reading" in reading_agent.get("/")
    finally:
        reading_agent.process.send_signal(signal.SIGCONT)
    reading_agent.wait_for_reading()

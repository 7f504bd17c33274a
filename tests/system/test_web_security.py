import base64
import http.client
import signal
import ssl
import subprocess

import pytest

from harness import CACHEX, agent, wait_for

# Of "secret", at the lowest cost.
HASH = "$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENTS = TLS + "  client_ca_file: ca.crt\n  client_auth_type: RequireAndVerifyClientCert\n"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")

    def make(name, signer=None, names=None, purpose=None):
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        command += [
            "-noenc",
            "-subj",
            f"/CN={name}",
            "-keyout",
            f"{name}.key",
            "-out",
            f"{name}.crt",
        ]
        if signer:
            command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"]
            command += [
                "-addext",
                f"subjectAltName={names}",
                "-addext",
                f"extendedKeyUsage={purpose}",
            ]
        subprocess.run(command, cwd=directory, capture_output=True, check=True)

    make("ca")
    make("other-ca")
    make("server", "ca", "IP:127.0.0.1", "serverAuth")
    make("renewed", "other-ca", "IP:127.0.0.1", "serverAuth")
    make("prometheus", "ca", "DNS:prometheus.example,IP:10.1.2.3", "clientAuth")
    make("laptop", "ca", "DNS:laptop.example", "clientAuth")
    make("stranger", "other-ca", "DNS:prometheus.example", "clientAuth")
    return directory


def serving(keys, text):
    (keys / "web.yml").write_text(text)
    (keys / "off.yaml").write_text("probe: {enabled: false}")
    return agent("--web.config.file", keys / "web.yml", "--config.file", keys / "off.yaml")


def get(server, keys=None, client=None, password=None, ca="ca", newest=ssl.TLSVersion.TLSv1_3):
    """The response, or None if the server refuses to talk."""
    connection = http.client.HTTPConnection(server.address, timeout=60)
    if keys:
        context = ssl.create_default_context(cafile=keys / f"{ca}.crt")
        context.maximum_version = newest
        if client:
            context.load_cert_chain(keys / f"{client}.crt", keys / f"{client}.key")
        connection = http.client.HTTPSConnection(server.address, timeout=60, context=context)
    headers = {"Authorization": f"Basic {base64.b64encode(password).decode()}"} if password else {}
    try:
        connection.request("GET", "/metrics", headers=headers)
        return connection.getresponse()
    except (ssl.SSLError, ConnectionError, http.client.BadStatusLine):
        return None


def test_tls_with_a_least_version_and_headers(keys):
    extra = (
        "  min_version: TLS13\n  curve_preferences: [CurveP256]\nhttp_server_config: "
        "{headers: {X-Frame-Options: deny}}"
    )
    with serving(keys, TLS + extra) as server:
        assert get(server, keys).headers["X-Frame-Options"] == "deny"
        assert get(server, keys, newest=ssl.TLSVersion.TLSv1_2) is None
        assert get(server) is None


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_only_clients_of_the_ca_get_in(keys, newest):
    with serving(keys, CLIENTS) as server:
        assert get(server, keys, "laptop", newest=newest).status == 200
        for refused in [None, "stranger", "server"]:
            assert get(server, keys, refused, newest=newest) is None, refused


@pytest.mark.parametrize("name", ["prometheus.example", "10.1.2.3"])
def test_only_the_named_clients_get_in(keys, name):
    with serving(keys, f"{CLIENTS}  client_allowed_sans: [{name}]") as server:
        assert get(server, keys, "prometheus").status == 200
        assert get(server, keys, "laptop") is None


def test_passwords(keys):
    with serving(keys, f"basic_auth_users: {{alice: {HASH}}}") as server:
        assert get(server).headers["WWW-Authenticate"].startswith("Basic")
        assert get(server, password=b"alice:secret").status == 200
        for wrong in [b"alice:Secret", b"alice:", b"bob:secret", b"alice"]:
            assert get(server, password=wrong).status == 401
        assert get(server, password=b"alice:secret").status == 200


def test_a_renewed_certificate_is_picked_up_and_an_emptied_file_opens_nothing(keys):
    with serving(keys, TLS) as server:
        assert get(server, keys).status == 200
        (keys / "web.yml").write_text(TLS.replace("server.", "renewed."))
        wait_for(lambda: get(server, keys, ca="other-ca"), "the new certificate")
        (keys / "web.yml").write_text("")
        server.process.send_signal(signal.SIGHUP)
        wait_for(
            lambda: b"reload_successful 0" in get(server, keys, ca="other-ca").read(), "the refusal"
        )
        assert get(server) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            TLS + "  cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]",
            ":4: tls_server_config.cipher_suites: not supported",
        ),
        (TLS + "  client_auth_type: RequireAnyClientCert", "unverified clients"),
        (TLS + "  client_ca_file: ca.crt", "needs both client_ca_file and client_auth_type"),
        (TLS + "  client_allowed_sans: [a]", "needs both client_ca_file and client_auth_type"),
        (CLIENTS.replace("ca.crt", "ca.key"), "holds no PEM certificate"),
        (TLS.replace("server.key", "laptop.key"), "cannot use the certificate and key"),
        (TLS.replace("server.key", "missing.key"), "No such file"),
        ("tls_server_config: {min_version: TLS13}", "needs both cert_file and key_file"),
        ("tls_config: {}", "the nearest valid one is tls_server_config"),
        ("basic_auth_users: {alice: hunter2}", "not a bcrypt hash"),
        ("rate_limit: {interval: 1s, burst: 5}", "not supported"),
        ('http_server_config: {headers: {X-XSS-Protection: "0\\r\\nSet-Cookie: a"}}', "one line"),
    ],
)
def test_a_setting_that_cannot_be_honored_is_refused(keys, text, cause):
    (keys / "bad.yml").write_text(text)
    command = [
        CACHEX,
        "agent",
        "--web.listen-address=127.0.0.1:0",
        "--web.config.file",
        keys / "bad.yml",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 2
    assert cause in result.stderr
    assert "hunter2" not in result.stderr

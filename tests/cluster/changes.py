"""Checks of what 200 clients notice when the installation changes."""

import collections
import contextlib
import ssl
import time
from pathlib import Path

import issuer
import kube
import team
from client import Client, Connection, Load
from people import entity, refused


@contextlib.contextmanager
def under_load():
    """Afterwards, each call that succeeded must have run once, and none twice."""
    with Load(team.crowd()) as load:
        kube.until("each client has a result", lambda: load.everyone(bool) or load.failures())
        assert_none_lost(load)
        yield load
    runs = collections.Counter(team.journal())
    assert max(runs.values()) == 1, f"calls ran twice: {runs.most_common(3)}"
    assert all(runs[call.id] for call in load.calls if not call.failure)


def assert_none_lost(load):
    reasons = collections.Counter(str(call.failure) for call in load.failures())
    assert not reasons, f"of {len(load.calls)} calls, these failed: {reasons.most_common(5)}"


def has_certificate(pod):
    connection = Connection((pod["status"]["podIP"], 8443))
    connection.connect()
    wanted = ssl.PEM_cert_to_DER_cert(Path("tls.crt").read_text())
    with contextlib.closing(connection):
        return connection.sock.getpeercert(binary_form=True) == wanted


def reload():
    """A changed config, API key, token and certificate take effect, and lose no call or session."""
    alice, pods = Client(team.token("alice")), set(kube.pods()) | set(kube.pods("proxy"))
    alice.echo()
    with under_load() as load:
        team.write_config("2")
        team.upgrade()
        kube.until("all have the config", lambda: load.everyone(lambda it: it["version"] == "2"))

        team.new_token("alice")
        team.put_secret(
            "tokens", {file.name: file.read_text() for file in Path("tokens").iterdir()}
        )
        team.put_extra("second-key")
        issuer.certify("tls", "mcp.example.com")
        files = {name: Path(name).read_text() for name in ["tls.crt", "tls.key"]}
        team.put_secret("tls", files, type="kubernetes.io/tls")
        kube.until("all have the key", lambda: load.everyone(lambda it: it["key"] == "second-key"))
        kube.until("it is served", lambda: all(map(has_certificate, kube.pods("proxy").values())))
    assert_none_lost(load)
    assert refused(alice.echo).status == 401
    alice.token = team.token("alice")
    alice.echo()
    assert load.reconnects() == alice.reconnects == 0, (load.reconnects(), alice.reconnects)
    assert pods == set(kube.pods()) | set(kube.pods("proxy")), "a pod was replaced"
    return f"{len(load.calls)} calls"


def upgrade():
    """A rolling upgrade of the gateways and proxies loses no call, and no home on the volume."""
    old, note = set(kube.pods()) | set(kube.pods("proxy")), f"before {time.time()}"
    Client(team.token("alice")).call("memory__create_entities", **entity(note))
    with under_load() as load:
        team.upgrade(podAnnotations={"upgraded": "yes"})
        kube.until("all have moved", lambda: load.everyone(lambda it: it["pod"] not in old))
    assert_none_lost(load)
    assert old.isdisjoint(set(kube.pods()) | set(kube.pods("proxy")))
    assert all(client.reconnects for client in load.clients), "a client never got its 404"
    assert note in str(Client(team.token("alice")).call("memory__read_graph"))
    return f"{len(load.calls)} calls, {load.reconnects()} reconnections"


def kill():
    """Killing a pod fails only the calls that were in flight there."""
    with under_load() as load:
        victim, pod = min(kube.pods().items())
        before = time.monotonic()
        kube.ctr("tasks", "kill", "--all", "--signal=KILL", kube.container_id(pod))
        after = time.monotonic()
        kube.kubectl("delete", "pod", victim, "--force")
        kube.until("all have moved", lambda: load.everyone(lambda it: it["pod"] != victim))
        team.settle()
    failures = load.failures()
    assert failures, "no call was in flight there"
    for call in failures:
        assert call.pod_before == victim and call.start < after and call.end > before, call
    return f"{len(failures)} of {len(load.calls)} calls failed"

"""Checks of who may call what."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import guide
import issuer
import kube
import team
from client import HOST, Client, Connection, Failed

HERE = Path(__file__).parent


def refused(attempt):
    try:
        attempt()
    except Failed as failure:
        return failure
    raise AssertionError("it was not refused")


def entity(name):
    return {"entities": [{"name": name, "entityType": "note", "observations": []}]}


def are_kept_apart(address=None):
    alice, bob = (Client(team.token(name), address) for name in ["alice", "bob"])
    carol = Client(issuer.token("carol"), address)
    note = uuid.uuid4().hex
    alice.call("memory__create_entities", **entity(note))
    assert note in str(alice.call("memory__read_graph"))
    for other in [bob, carol]:
        assert note not in str(other.call("memory__read_graph"))

    assert "memory__create_entities" in alice.tools()
    assert bob.tools() == {"memory__read_graph", "time__get_current_time", "time__convert_time"}
    refused(lambda: bob.call("memory__create_entities", **entity("forbidden")))
    assert "forbidden" not in str(bob.call("memory__read_graph"))
    bob.session = alice.session
    assert refused(lambda: bob.post({"id": 1, "method": "ping"})).status == 404
    for wrong in ["alice~wrong", issuer.token("carol", aud="https://other.example.com")]:
        assert refused(Client(wrong, address).initialize).status == 401


def machine():
    """The guide's gateway on one machine keeps people apart."""
    Path("mecha.toml").write_text(f"{guide.SERVERS}\n{guide.OIDC}")
    env = os.environ | {
        "HOME": os.path.abspath("../home"),
        "SSL_CERT_FILE": os.path.abspath("ca.crt"),
    }
    command = ["bash", "-c", f"exec {guide.SERVE}"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            assert any("listening on" in line for line in gateway.stderr), "it did not start"
            are_kept_apart(("127.0.0.1", 8443))
        finally:
            gateway.terminate()


def people():
    """Two people see neither each other's state nor forbidden tools, and the logs name them."""
    are_kept_apart()
    logs = [line for pod in kube.pods() for line in kube.kubectl("logs", pod).splitlines()]
    calls = [json.loads(line) for line in logs if "create_entities" in line]
    assert any("alice" in call.get("caller", "") for call in calls), calls
    assert not any(team.token("alice") in line for line in logs)

    connection = Connection()
    connection.request("GET", "/.well-known/oauth-protected-resource/mcp")
    assert json.load(connection.getresponse())["authorization_servers"] == [issuer.URL]


def clients():
    """The official SDKs call real servers in both eras, with a static token and an issuer's."""
    sdks = [
        [sys.executable, str(HERE / "sdk_client.py")],
        ["node", shutil.copy(HERE / "sdk_client.mjs", ".")],
    ]
    trust = {"SSL_CERT_FILE": "ca.crt", "NODE_EXTRA_CA_CERTS": "ca.crt"}
    for sdk in sdks:
        for token in [team.token("alice"), issuer.token("carol")]:
            for era, revision in [("legacy", "2025-11-25"), ("auto", "2026-07-28")]:
                note = uuid.uuid4().hex
                calls = [
                    ["time__get_current_time", {"timezone": "Asia/Tokyo"}],
                    ["memory__create_entities", entity(note)],
                    ["memory__read_graph", {}],
                ]
                command = [*sdk, era, f"https://{HOST}/mcp", json.dumps(calls)]
                report = json.loads(kube.run(*command, env=os.environ | trust | {"TOKEN": token}))
                assert report["revision"] == revision, report
                assert "+09:00" in report["texts"][0] and note in report["texts"][2], report


def affinity():
    """Both proxies send a person to one replica, where a refreshed JWT keeps its session."""
    proxies = [(pod["status"]["podIP"], 8443) for pod in kube.pods("proxy").values()]
    used = set()
    for number in range(30):
        client, pods = Client(None), set()
        for proxy in proxies * 2:
            client.token = issuer.token(f"affinity-{number}", groups=["probing"])
            client.connection = Connection(proxy)
            pods.add(client.echo()["pod"])
        assert len(pods) == 1 and client.reconnects == 0, (pods, client.reconnects)
        used |= pods
    assert used == set(kube.pods()), f"only {used} got anybody"

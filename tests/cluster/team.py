"""The guide's installation, with what the checks add to it."""

import json
import os
import secrets
from pathlib import Path

import guide
import issuer
import kube

PROBE = Path(__file__).with_name("probe.py").read_text()
HOMES = Path("/var/lib/homes")
STATIC = [f"person-{number}" for number in range(100)]

VALUES = {
    "secrets": ["tokens", "extra"],
    "env": [{"name": "SSL_CERT_FILE", "value": "/etc/mecha/extra/ca.crt"}],
    "homes": {"existingClaim": "homes"},
    "dnsTtlSeconds": 1,
    "drainSeconds": 20,
    "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "12Gi"}},
}


def token(name):
    return Path("tokens", name).read_text().strip()


def new_token(name):
    Path("tokens", name).write_text(f"{name}~{secrets.token_hex(32)}\n")


def crowd(size=200):
    """The tokens of that many people, of whom half come from the issuer."""
    names = STATIC[: size // 2]
    issued = [issuer.token(f"oidc-{name}", groups=["probing"]) for name in names]
    return [token(name) for name in names] + issued


def write_config(version):
    probe = f"""
[servers.probe]
command = "python3"
args = ["-I", "-S", "-c", {json.dumps(PROBE)}]
protocol = "legacy"
env = {{ pod = {{ env = "HOSTNAME" }}, version = "{version}", key = {{ file = "extra/key" }} }}
"""
    people = [
        f'[credentials.{name}]\ntoken = {{ file = "tokens/{name}" }}\nservers = ["probe"]\n'
        for name in STATIC
    ]
    groups = ['[oidc.groups.probing]\nservers = ["probe"]']
    groups += ['[oidc.groups.remembering]\nservers = ["memory"]']
    Path("mecha.toml").write_text("\n".join([guide.SERVERS, guide.OIDC, *groups, probe, *people]))


def put_secret(name, files, **fields):
    kube.apply("Secret", name, stringData=files, **fields)


def put_extra(key):
    put_secret("extra", {"key": key, "ca.crt": Path("ca.crt").read_text()})


def upgrade(**changes):
    """Runs the guide's `helm` command, and waits until the pods that it replaces are gone."""
    VALUES.update(changes)
    Path("test-values.json").write_text(json.dumps(VALUES))
    notes = guide.run(guide.INSTALL)
    settle()
    return notes


def settle():
    def is_settled(component, count):
        pods = kube.pods(component).values()
        return len(pods) == count and all(kube.container(pod).get("ready") for pod in pods)

    replicas = VALUES.get("replicas", 3)
    kube.until("all is ready", lambda: is_settled("gateway", replicas) and is_settled("proxy", 2))


def install(work):
    for archive in work.glob("images/*.tar"):
        kube.ctr("images", "import", str(archive))
        archive.unlink()
    for name in STATIC:
        new_token(name)
    write_config("1")
    guide.run(guide.NAMESPACE)
    put_extra("first-key")
    HOMES.mkdir()
    os.chown(HOMES, 10001, 10001)
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    volume = modes | {"capacity": size, "hostPath": {"path": str(HOMES)}}
    kube.apply("PersistentVolume", "homes", spec=volume)
    kube.apply("PersistentVolumeClaim", "homes", spec=modes | {"resources": {"requests": size}})
    upgrade()


def journal():
    """The id of each call that a probe has run, as often as it did."""
    return [id for file in HOMES.glob("homes/*/*/home/journal") for id in file.read_text().split()]

"""Checks of what a server in a pod can do, and of the seccomp profile."""

import http.client
import json
import subprocess
from pathlib import Path

import guide
import kube
import team
from client import Client
from people import refused

PROFILE = json.loads((guide.ROOT / "deploy/helm/mecha/files/seccomp.json").read_text())
ACCOUNT_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def doctor():
    """The namespace refuses what is not `restricted`, and `mecha-run doctor` passes in a pod."""
    command = ["kubectl", "-n", "mecha", "run", "plain", "--image=haproxy:3.0"]
    plain = subprocess.run(command, check=False, capture_output=True, text=True)
    assert "violates PodSecurity" in plain.stderr, plain
    report = json.loads(
        kube.kubectl("exec", min(kube.pods()), "--", "mecha-run", "doctor", "--json")
    )
    (native,) = [it for it in report["backends"] if it["backend"] == "native"]
    assert report["ok"] and native["available"], report


def reach():
    """A server reaches no token, Secret, gateway or API, all of which its pod could."""
    client = Client(team.token("alice"))
    name = client.echo()["pod"]
    pod = kube.pods()[name]
    api = kube.get("service", "kubernetes", "--namespace=default")["spec"]["clusterIP"]
    own = pod["status"]["podIP"]
    files = ["/etc/mecha/tokens/bob", "/etc/mecha/extra/key", "/etc/mecha/mecha.toml"]
    addresses = [
        [api, 443],
        ["kubernetes.default.svc", 443],
        [kube.NODE, 6443],
        [own, 8080],
        [own, 9090],
    ]
    targets = {"files": [*files, ACCOUNT_TOKEN], "addresses": addresses}
    look = ["python3", "-c", team.PROBE, "look", json.dumps(targets)]

    control = json.loads(kube.kubectl("exec", name, "--", *look))
    assert control == {"read": files, "reached": addresses}, control
    found = client.call("probe__look", **targets)
    assert found["read"] == found["reached"] == [], found
    assert client.token not in str(found["given"]) and "KUBERNETES" not in str(found["given"])

    # The chart mounts no such token, but an admission webhook may.
    for name, launcher in [("confined", ["mecha-run", "--no-workspace", "--"]), ("control", [])]:
        spec, _ = kube.gateway_spec()
        targets = json.dumps({"files": [ACCOUNT_TOKEN], "addresses": []})
        spec["automountServiceAccountToken"] = True
        kube.run_in_pod(name, spec, *launcher, *look[:-1], targets)
    assert '"read": []' in kube.outcome("confined")[1]
    assert ACCOUNT_TOKEN in kube.outcome("control")[1]


def unready():
    """Without the seccomp profile a pod is not ready, says why, and runs no server."""
    spec, container = kube.gateway_spec()
    del container["securityContext"]["seccompProfile"]
    kube.apply("Pod", "no-profile", spec=spec)
    kube.until("it runs", lambda: kube.get("pod", "no-profile")["status"]["phase"] == "Running")
    kube.until("its log says why", lambda: "user namespace" in kube.kubectl("logs", "no-profile"))
    pod = kube.get("pod", "no-profile")
    direct = http.client.HTTPConnection(pod["status"]["podIP"], 8080)
    direct.request("GET", "/readyz")
    response = direct.getresponse()
    assert response.status == 503 and "user namespace" in response.read().decode()
    assert not kube.container(pod)["ready"]

    client = Client(team.token("alice"))
    client.connection, before = direct, team.journal()
    assert "user namespace" in str(refused(client.echo))
    assert team.journal() == before
    kube.kubectl("delete", "pod", "no-profile", "--wait=false")


def seccomp():
    """Each call that the profile adds to the runtime's default is needed."""
    proxy = kube.container_id(min(kube.pods("proxy").items())[1])
    default = json.loads(kube.ctr("containers", "info", proxy))["Spec"]["linux"]["seccomp"]

    def rules(profile):
        each = ((name, rule) for rule in profile["syscalls"] for name in rule["names"])
        return {(name, rule["action"], json.dumps(rule.get("args"))) for name, rule in each}

    added = sorted({name for name, *_ in rules(PROFILE) - rules(default)})
    for call in ["nothing", *added]:
        kept = [
            rule | {"names": sorted(set(rule["names"]) - {call})} for rule in PROFILE["syscalls"]
        ]
        kept += [rule | {"names": [call]} for rule in default["syscalls"] if call in rule["names"]]
        profile = PROFILE | {"syscalls": [rule for rule in kept if rule["names"]]}
        Path(f"/var/lib/kubelet/seccomp/{call}.json").write_text(json.dumps(profile))
        spec, container = kube.gateway_spec()
        container["securityContext"]["seccompProfile"]["localhostProfile"] = f"{call}.json"
        # A server that is granted a directory has a supervisor, where one can run.
        launch = "mecha-run --backend native -- true && mecha-run explain --json -- true"
        kube.run_in_pod(f"without-{call}".replace("_", "-"), spec, "sh", "-c", launch)
    for call in ["nothing", *added]:
        code, output = kube.outcome(f"without-{call}".replace("_", "-"))
        works = code == 0 and '"supervisor"' in output
        assert works == (call == "nothing"), f"without {call}: {output}"
    return f"it adds {', '.join(added)}"

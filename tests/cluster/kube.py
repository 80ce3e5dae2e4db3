"""kubectl, in the guide's namespace."""

import json
import subprocess
import time

NODE = "10.99.0.1"


def run(*command, **options):
    ended = subprocess.run(command, check=False, capture_output=True, text=True, **options)
    assert ended.returncode == 0, f"{' '.join(command)[:200]}:\n{ended.stdout}{ended.stderr}"
    return ended.stdout


def kubectl(*words, **options):
    return run("kubectl", "--namespace=mecha", *words, **options)


def ctr(*words):
    return run("ctr", "--namespace=k8s.io", *words)


def get(*words):
    return json.loads(kubectl("get", *words, "--output=json"))


def apply(kind, name, **fields):
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields
    kubectl("apply", "--filename=-", input=json.dumps(manifest))


def pods(component="gateway"):
    found = get("pods", f"--selector=app.kubernetes.io/component={component}")["items"]
    return {pod["metadata"]["name"]: pod for pod in found}


def container(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


def container_id(pod):
    return container(pod)["containerID"].removeprefix("containerd://")


def gateway_spec():
    """The spec of the chart's pods, and its container, from which a check makes a pod of its own."""
    spec = get("deployment", "mecha-gateway")["spec"]["template"]["spec"]
    spec.update(terminationGracePeriodSeconds=0, restartPolicy="Never")
    spec["containers"][0]["resources"] = {}
    return spec, spec["containers"][0]


def run_in_pod(name, spec, *command):
    """Starts a pod that runs `command` in place of the gateway."""
    only = spec["containers"][0]
    only.update(command=command, args=[], readinessProbe=None, livenessProbe=None)
    apply("Pod", name, spec=spec)


def outcome(name):
    """The exit code and output of such a pod, which is then deleted."""
    state = until(
        f"{name} ends", lambda: container(get("pod", name)).get("state", {}).get("terminated")
    )
    output = kubectl("logs", name)
    kubectl("delete", "pod", name, "--wait=false")
    return state["exitCode"], output


def until(what, attempt, timeout=180):
    deadline = time.monotonic() + timeout
    while not (found := attempt()):
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(1)
    return found

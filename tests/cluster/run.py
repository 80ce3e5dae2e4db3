"""`cargo xtask cluster`: does what needs a package registry, and runs checks.py in a cluster.

run.py MECHA_RUN PEERS [CHECK]...
"""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checks
import guide

HERE = Path(__file__).resolve().parent
TOOLS = Path("/var/cache/mecha-cluster")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@contextlib.contextmanager
def engine(directory):
    """The address of the tests' Docker engine. One is started unless one was given."""
    if given := os.environ.get("MECHA_TEST_DOCKER_HOST"):
        yield given
        return
    try:
        run(guide.ROOT / ".ci/engine", "start", directory)
        yield f"unix://{directory}/docker.sock"
    finally:
        run(guide.ROOT / ".ci/engine", "stop", directory)


def pack(root, archive):
    run("tar", "-C", TOOLS / root, "--exclude=./dev/*", "--sort=name", "-cf", archive, ".")


def build_base(work, node):
    """Makes the stand-in for the Node.js image, unless the engine has it from this Dockerfile."""
    label = "source=" + hashlib.sha256((HERE / "base.Dockerfile").read_bytes()).hexdigest()
    if run("docker", "images", "--quiet", f"--filter=label={label}", "mecha-test-node-22"):
        return
    shutil.copytree(node, work / "base/node", symlinks=True)
    shutil.copyfile("/etc/ssl/certs/ca-certificates.crt", work / "base/roots.pem")
    pack("base", work / "base/base.tar")
    flags = ["--quiet", "--tag", "mecha-test-node-22", "--file", HERE / "base.Dockerfile"]
    run("docker", "build", *flags, "--label", label, work / "base")


def build_proxy(work):
    """Makes the stand-in for HAProxy's image, which also serves as the pause image."""
    pack("haproxy", work / "haproxy.tar")
    settings = ["ENV PATH=/usr/sbin:/usr/bin", "USER 99", 'CMD ["sleep", "infinity"]']
    names = ["haproxy:3.0", "localhost/pause:1"]
    run("docker", "import", *(f"--change={it}" for it in settings), work / "haproxy.tar", names[0])
    run("docker", "tag", *names)
    run("docker", "save", "--output", work / "images/others.tar", *names)
    run("docker", "rmi", *names)


def follow_guide(work):
    """Writes the guide's files, pins its servers and builds its image."""
    for part in ["images", "deploy"]:
        shutil.copytree(guide.ROOT / part, work / "mecha" / part)
    Path("mecha.toml").write_text(f"{guide.SERVERS}\n{guide.OIDC}")
    Path("Dockerfile").write_text(guide.DOCKERFILE)
    Path("values.yaml").write_text(guide.VALUES)
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    guide.run(guide.PIN, env=env | {"HOME": str(work / "home")})
    guide.run(guide.BUILD)


def main(mecha_run, peers, *names):
    if unknown := set(names) - set(checks.CHECKS):
        sys.exit(f"error: no check is named {min(unknown)}; there are {', '.join(checks.CHECKS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)
    started, node = time.monotonic(), Path(peers, "node-22/programs")
    run(HERE / "fetch.sh", TOOLS)
    work = Path(tempfile.mkdtemp(prefix="mecha-cluster-", dir="/var/tmp"))
    for name in ["bin", "home", "images", "node", "team"]:
        (work / name).mkdir()
    shutil.copy(mecha_run, work / "bin/mecha-run")
    os.environ["PATH"] = f"{work}/bin:{node}/bin:{os.environ['PATH']}:{peers}/python/bin"
    os.chdir(work / "team")
    try:
        with engine(work / "engine") as host:
            os.environ.update(DOCKER_HOST=host, DOCKER_CONFIG=str(work / "docker"))
            build_base(work, node)
            build_proxy(work)
            follow_guide(work)
        print(f"built the images in {time.monotonic() - started:.0f} s", flush=True)
        inside = [sys.executable, "-B", HERE / "checks.py", work, peers, *names]
        with subprocess.Popen([HERE / "cluster.sh", TOOLS, work / "node", *inside]) as cluster:
            try:
                failed = cluster.wait()
            finally:
                cluster.terminate()
                cluster.wait()
        print(f"the whole run took {time.monotonic() - started:.0f} s")
        if failed and list(work.glob("node/*.log")):
            logs = Path(tempfile.mkdtemp(prefix="mecha-cluster-logs-"))
            for log in work.glob("node/*.log"):
                shutil.copy(log, logs)
            print(f"the logs of the node and its pods are in {logs}")
        return failed
    finally:
        run("rm", "-rf", "--one-file-system", work)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

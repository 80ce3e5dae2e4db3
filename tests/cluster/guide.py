"""docs/team.md, from which the cluster's files and commands are taken."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / "docs/team.md").read_text())


def blocks(language):
    return [code for kind, code in BLOCKS if kind == language]


# A block that is added to the page must be given a name here, and be used.
SERVERS, OIDC = blocks("toml")
(DOCKERFILE,) = blocks("dockerfile")
(VALUES,) = blocks("yaml")
PIN, SERVE, BUILD, NAMESPACE, INSTALL = blocks("sh")

# What differs for the test: its engine has no bridge and no registry, and there are more values.
PRELUDE = """
docker() {
    case $1 in
    build) shift; command docker build --quiet --network host --build-arg BASE=mecha-test-node-22 "$@" ;;
    push) command docker save --output ../images/team.tar "$2" ;;
    esac
}
helm() { command helm "$@" --values test-values.json --timeout 4m; }
"""


def run(code, **options):
    """Runs a block in the working directory, and returns what it printed."""
    command = ["bash", "-euc", PRELUDE + code]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

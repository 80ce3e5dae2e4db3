"""`run.py fetch STORE [CASE...]` prepares the packages; `run.py call STORE [CASE...]` tries them.

The second prints one line of JSON for each case, and on standard error what went wrong.
"""

import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import dump
import network
from client import Failed
from user import User

# A call can need a host, a path, and then write access to that path.
MAX_HINTS = 5


def fetch(case, env):
    """Nothing of the server runs here, where the registries are in reach."""
    store, commands = env["XDG_CACHE_HOME"], [["mecha-run", "prepare", "--", *case.words]]
    if package := case.control.get("package"):
        commands = [["npm", "install", "--ignore-scripts", "--prefix", store, package]]
    commands += [["npm", "pack", "--pack-destination", store, it] for it in case.downloads]
    for words in commands:
        ended = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
        if ended.returncode:
            print(f"{case.name}: {ended.stderr}", file=sys.stderr)


def control(user):
    words, package = user.installed()
    # It could write into the store, which later runs share.
    env = {"PYTHONDONTWRITEBYTECODE": "1"} | user.case.control.get("env", {})
    with user.client(words, env) as client:
        client.start()
        user.work(client)
    return {"package": package["name"], "version": package["version"]}


def protect(user):
    """The verdict, and the fix that it came with."""
    ended = user.run("mecha-run", "protect", "--yes", check=False)
    if ended.returncode == 0:
        return {"verdict": "protected", "fix": []}
    if "needs a grant" not in ended.stdout:
        raise Failed(ended.stdout + ended.stderr)
    return {"verdict": "needs a grant", "fix": user.paste(ended.stdout)}


def values_of(user, flag):
    flags = user.entry()[: user.entry().index("--")]
    return [value for name, value in itertools.pairwise(flags) if name == flag]


def call(user):
    with user.client() as client:
        client.start()
        user.work(client)
        names = [word.split("@")[0] for word in values_of(user, "--secret")]
        if names and (found := dump.places(client.process.pid, user.token)):
            raise Failed(f"the real token is in its {', '.join(found)}")
        # The same search must find what the server does hold.
        if names and dump.places(client.process.pid, names[0]) < {"variables", "memory"}:
            raise Failed("its variables and its memory could not be searched")
    return {"has_stand_in": bool(names)}


def follow_hints(user):
    """Takes its hosts and paths away, and gives back only what the failures ask for."""
    flags = "--allow-host", "--secret", "--ro", "--rw"
    grants = [(flag, value) for flag in flags for value in values_of(user, flag)]
    # No hint names a directory of keys, or a program for a variable to name.
    grants = [it for it in grants if not re.search(r"/(\.aws/.*|\.kube/.*|uvx?)$", it[1])]
    if not grants:
        return {"hints": None}
    user.run("mecha-run", "revoke", user.case.name, *sum(grants, ()))
    # `--secret` also allows its host.
    for name in {value.split("@")[0] for flag, value in grants if flag == "--secret"}:
        user.run("mecha-run", "allow", user.case.name, "--env", name, "--yes")
    # Nothing that it fetched or saved before may help it now.
    shutil.rmtree(user.home / ".local/share/mecha/homes", ignore_errors=True)
    for file in user.home.glob(user.case.saves) if user.case.saves else []:
        file.unlink()
    followed = []
    while True:
        with user.client() as client:
            is_started = False
            while True:
                try:
                    if not is_started:
                        client.start()
                        is_started = True
                    user.work(client)
                    return {"hints": followed}
                except Failed as failure:
                    new = user.paste(str(failure))
                    followed += new
                    if not new or len(followed) > MAX_HINTS:
                        raise Failed(f"after {followed}: {failure}") from None
                # A client whose handshake failed starts the server again.
                if not is_started:
                    break


def attempt(new_user, name, log):
    """Its `failed` names the first step that did."""
    outcome, unconfined, confined = {"case": name, "failed": None}, new_user(name), new_user(name)
    steps = [(control, unconfined), *((it, confined) for it in (protect, call, follow_hints))]
    for step, user in steps:
        try:
            outcome |= step(user)
        except Failed as failure:
            hosts = {url.split("/")[0] for url in user.case.api}
            seen = [line for line in log if line.split()[1].split("/")[0] in hosts]
            report = [f"{name} failed at {step.__name__}: {str(failure)[-3000:]}", *seen[-8:]]
            print("\n".join(report), file=sys.stderr)
            return outcome | {"failed": step.__name__}
    return outcome


def main(root, phase, store, *names):
    values = {"MARK": "m" + secrets.token_hex(8), "TOKEN": secrets.token_hex(18)}
    known = cases.load(**values)
    if unknown := set(names) - set(known):
        sys.exit(f"there is no case {', '.join(unknown)}; there are: {', '.join(known)}")
    chosen = [known[name] for name in names or known]
    env = os.environ | {"XDG_CACHE_HOME": store, "HOME": str(root)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if phase == "fetch":
            return list(pool.map(lambda case: fetch(case, env), chosen))
        certificates, log = network.start(root, Path(store), chosen, values)

        def new_user(name):
            return User(Path(tempfile.mkdtemp(dir=root)), name, values, env | certificates)

        for outcome in pool.map(lambda case: attempt(new_user, case.name, log), chosen):
            print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main(Path.cwd(), *sys.argv[1:])

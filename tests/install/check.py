"""Installs this machine's packages as a user does, and uses them: check.py fetch|check PEERS

`fetch` starts no server. `check` runs in a network namespace that has only loopback.
"""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

from user import ARCH, DEBIAN_ARCH, NPM_ARCH, STAGE, call, npm_registry, package, run

PHASE, PEERS = sys.argv[1], Path(sys.argv[2])
UV = PEERS / "python/bin/uv"
FROM_STAGE = ["--no-index", "--find-links", STAGE, "--python", "/usr/bin/python3"]
SERVER = ["/usr/bin/python3", "-c", (STAGE / "server.py").read_text()]
registry = functools.cache(npm_registry)


def directory():
    return Path(tempfile.mkdtemp(dir=Path.home()))


def assert_is_the_program(path):
    assert Path(path).read_bytes() == (STAGE / "mecha-run").read_bytes(), path
    assert run(path, "--version").startswith("mecha-run ")


class Packages(unittest.TestCase):
    def test_the_archive_unpacks_into_a_prefix(self):
        archive, prefix = package(f"*-{ARCH}-*.tar.gz"), directory()
        run("tar", "-xzf", archive, "-C", prefix, "--strip-components=1")
        assert_is_the_program(prefix / "bin/mecha-run")
        notices = (prefix / "share/doc/mecha-run/THIRD-PARTY").read_text()
        self.assertRegex(notices, r"(?s)tokio v.*Rich Felker")
        run("sha256sum", "--check", f"{archive}.sha256", cwd=STAGE)
        with tarfile.open(archive) as tar:
            self.assertEqual({(it.uid, it.mtime) for it in tar}, {(0, 1_700_000_000)})

    def test_the_deb_has_the_profile_the_man_page_and_completions(self):
        root = directory()
        run("dpkg-deb", "--raw-extract", package(f"*_{DEBIAN_ARCH}.deb"), root)
        assert_is_the_program(root / "usr/bin/mecha-run")
        self.assertIn("bin/mecha-run flags", (root / "etc/apparmor.d/mecha-run").read_text())
        self.assertIn(".TH", run("zcat", root / "usr/share/man/man1/mecha-run.1.gz"))
        self.assertTrue((root / "usr/share/zsh/vendor-completions/_mecha-run").is_file())
        self.assertTrue(os.access(root / "DEBIAN/postinst", os.X_OK))

    def test_npm_runs_no_script_and_a_missing_platform_is_explained(self):
        for path in STAGE.glob("*.tgz"):
            with tarfile.open(path) as tar:
                self.assertNotIn("scripts", json.load(tar.extractfile("package/package.json")))
        project = directory()
        run("npm", "install", registry(), "--omit=optional", "--prefix", project, "mecha-run")
        error = run(project / "node_modules/.bin/mecha-run", "--version", code=125)
        self.assertRegex(error, f"(?s)mecha-run-linux-{NPM_ARCH}.*not installed.*--omit=optional")

    def test_the_npm_command_passes_on_streams_signals_and_the_status(self):
        project = TypeScript.project()
        (project / "old.cjs").write_text("delete process.execve;")
        for node in [["node"], ["node", "--require", project / "old.cjs"]]:
            words = [*node, project / "node_modules/.bin/mecha-run", "--", "sh", "-c"]
            self.assertEqual(run(*words, "cat; exit 7", input="hi", code=7, cwd=project), "hi")
            script = "trap 'exit 9' TERM; echo ready; sleep 60 & wait"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen([*words, script], cwd=project, **pipes) as process:
                process.stdout.readline()
                process.send_signal(signal.SIGTERM)
                self.assertEqual(process.wait(), 9)


class Protect(unittest.TestCase):
    def protect(self, *words):
        """Returns the entry of a new user who ran `protect` this way, and how to start it."""
        home = directory()
        (home / "project").mkdir()
        user = {"cwd": home / "project", "env": {**os.environ, "HOME": str(home)}}
        servers = {"notes": {"command": SERVER[0], "args": SERVER[1:]}}
        (home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
        run(*words, "protect", **user)
        entry = json.loads((home / ".claude.json").read_text())["mcpServers"]["notes"]
        assert_is_the_program(entry["command"])
        return home, entry, user

    def outlasts(self, cache, *words):
        home, entry, user = self.protect(*words)
        shutil.rmtree(home / cache)
        (home / "letter").write_text("dear")
        read = f"open({str(home / 'letter')!r}).read()"
        hint = re.search("the user can run: (.*)", call(entry, read, **user))
        run("sh", "-c", f"{hint[1]} --yes", **user)
        entry = json.loads((home / ".claude.json").read_text())["mcpServers"]["notes"]
        self.assertEqual(call(entry, read, **user), "dear")

    def test_an_entry_and_its_hints_outlast_the_cache_of_npx(self):
        self.outlasts(".npm", "npx", "--yes", registry(), "mecha-run")

    def test_an_entry_and_its_hints_outlast_the_cache_of_uvx(self):
        self.outlasts(".cache/uv", UV.with_name("uvx"), *FROM_STAGE, "mecha-run")

    def test_an_entry_names_an_installed_program_and_not_node(self):
        modules = TypeScript.project() / "node_modules"
        _, entry, _ = self.protect(modules / ".bin/mecha-run")
        self.assertEqual(entry["command"], f"{modules}/mecha-run-linux-{NPM_ARCH}/bin/mecha-run")


# A value for each key, and the flags that it must give.
EVERY_KEY = [
    ({"backend": "docker", "image": "-i", "user": "1:2"}, "--backend=docker --image=-i --user=1:2"),
    ({"workspace": "--network", "read_only": True}, "--workspace=--network --read-only"),
    ({"workspace": False, "read_only": False, "network": False}, "--no-workspace"),
    ({"ro": ["a", "-b"], "rw": ["c"], "hide": ["--"]}, "--ro=a --ro=-b --rw=c --hide=--"),
    ({"workspace": "/w", "hide": ["/w/a"]}, "--workspace=/w --hide=/w/a"),
    ({"git_write": True, "browser": True, "network": True}, "--git-write --browser --network"),
    ({"allow_hosts": ["h:1"], "secrets": ["A@h"]}, "--allow-host=h:1 --secret=A@h"),
    ({"memory": "1g", "cpus": 0.5, "pids": 9}, "--memory=1g --cpus=0.5 --pids=9"),
    ({"memory": 1 << 30}, "--memory=1073741824"),
    ({"ephemeral": True, "min_release_age": "7d"}, "--ephemeral --min-release-age=7d"),
    ({"env": {"A": "secret"}, "env_passthrough": ["B"]}, "--env=A --env=B"),
]
REFUSED = [
    {"readonly": True},
    {"constructor": True},
    {"read_only": "yes"},
    {"read_only": None},
    {"network": "false"},
    {"network": 0},
    {"hide": ".env"},
    {"hide": [None]},
    {"workspace": "/w", "hide": ["private"]},
    {"workspace": None},
    {"pids": True},
    {"env": ["A"]},
    {"env": {"A": 1}},
    {"env": {"A=secret": ""}},
    {"env_passthrough": ["A=secret"]},
    {"secrets": ["A=secret@h"]},
]


class Function:
    """What holds for the function in both languages."""

    def parameters(self, *policies, command=("server", "--network"), env=None):
        """The result for each policy, or the message of its TypeError."""
        cases = json.dumps([[command, self.spelt(policy)] for policy in policies])
        return json.loads(run(*self.driver(), input=cases, cwd=self.project(), env=env))

    def test_every_policy_flag_has_a_key(self):
        results = self.parameters(*(policy for policy, _ in EVERY_KEY))
        for result, (_, flags) in zip(results, EVERY_KEY, strict=True):
            self.assertEqual(result["args"], [*flags.split(), "--", "server", "--network"])
        assert_is_the_program(results[0]["command"])
        listed = re.search(r"(?s)\nPolicy:\n(.*?)\n\S", run(results[0]["command"], "--help"))
        given = {flag.split("=")[0] for _, flags in EVERY_KEY for flag in flags.split()}
        self.assertEqual(given, set(re.findall(r"(?m)^ {6}(--[a-z-]+)", listed[1])))

    def test_a_wrong_key_or_type_is_an_error_without_the_value(self):
        results = self.parameters(*REFUSED) + self.parameters({}, command="server --flag")
        for result in results + self.parameters({}, command=[]):
            self.assertIsInstance(result, str)
            self.assertNotIn("A=secret", result)

    def test_the_server_gets_its_variables_and_they_do_not_act_on_mecha(self):
        workspace, elsewhere = directory(), str(directory())
        (workspace / "--network").write_text("hidden")
        values = {"TOKEN": "given value", "XDG_DATA_HOME": elsewhere}
        policy = {"env": values, "env_passthrough": ["PASSED"], "hide": ["--network"]}
        own = {"TOKEN": "own", "PASSED": "passed", "OTHER": "other"}
        (server,) = self.parameters(policy, command=SERVER, env=own)
        self.assertNotIn("given value", str(server["args"]))
        seen = call(server, "dict(os.environ)", env=server["env"], cwd=workspace)
        for name, value in {**values, "PASSED": "passed"}.items():
            self.assertIn(f"{name!r}: {value!r}", seen)
        self.assertNotRegex(seen, "OTHER|MECHA_ENV")
        self.assertEqual(os.listdir(elsewhere), [])
        read = "open('--network').read()"
        self.assertNotEqual(call(server, read, env=server["env"], cwd=workspace), "hidden")
        (control,) = self.parameters({}, command=SERVER)
        self.assertEqual(call(control, read, env=control["env"], cwd=workspace), "hidden")

    def test_the_example_agent_is_refused_a_write(self):
        source = (STAGE / self.EXAMPLE).read_text()
        self.assertLessEqual(len(source.splitlines()), 15)
        control = source.replace("only=True", "only=False").replace("Only: true", "Only: false")
        for agent, is_confined in [(source, True), (control, False)]:
            workspace = directory()
            (workspace / "notes.txt").touch()
            printed = run(*self.agent(agent), cwd=workspace)
            self.assertIn("[FILE] notes.txt", printed)
            self.assertEqual("EROFS" in printed, is_confined, printed)
            self.assertEqual((workspace / "new.txt").exists(), not is_confined)

    def test_the_types_take_every_key_and_refuse_a_wrong_one(self):
        right = [policy for policy, _ in EVERY_KEY]
        self.check_types(right, [{"readonly": True}, {"hide": ".env"}, {"network": "false"}])


class Python(Function, unittest.TestCase):
    EXAMPLE = "agent.py"
    DRIVER = """import json, sys, mecha_run
def attempt(command, policy):
    try:
        return mecha_run.stdio_parameters(command, **policy).model_dump()
    except TypeError as error:
        return str(error)
print(json.dumps([attempt(*case) for case in json.load(sys.stdin)]))"""

    @staticmethod
    @functools.cache
    def project():
        venv = directory()
        run("/usr/bin/python3", "-m", "venv", "--without-pip", venv)
        run(UV, "pip", "install", *FROM_STAGE[:-1], venv / "bin/python", "mecha-run")
        (ours,), (sdk,) = (it.glob("lib/*/site-packages") for it in [venv, PEERS / "python"])
        (ours / "sdk.pth").write_text(str(sdk))
        return venv

    def spelt(self, policy):
        return policy

    def driver(self):
        return self.agent(self.DRIVER)

    def agent(self, source):
        return [self.project() / "bin/python", "-c", source]

    def check_types(self, right, wrong):
        """--strict also fails on an `ignore` that is not needed."""
        lines = ["from mecha_run import stdio_parameters"]
        for policy in right + wrong:
            keywords = ", ".join(f"{key}={value!r}" for key, value in policy.items())
            ignore = "  # type: ignore" if policy in wrong else ""
            lines.append(f"stdio_parameters(['server'], {keywords}){ignore}")
        sources, python = directory(), self.project() / "bin/python"
        (sources / "calls.py").write_text("\n".join(lines))
        shutil.copy(STAGE / self.EXAMPLE, sources)
        # mypy reports nothing in an installed package, so its source is checked under another name.
        (installed,) = self.project().glob("lib/*/site-packages/mecha_run/__init__.py")
        shutil.copy(installed, sources / "source.py")
        run(PEERS / "types/bin/mypy", "--strict", "--python-executable", python, ".", cwd=sources)


class TypeScript(Function, unittest.TestCase):
    EXAMPLE = "agent.mts"
    DRIVER = """const attempt = ([command, policy]) => {
  try {
    return require("mecha-run").stdioParameters(command, policy);
  } catch (error) {
    if (error instanceof TypeError) return error.message;
    throw error;
  }
};
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0)).map(attempt)));"""

    @staticmethod
    @functools.cache
    def project():
        project = directory()
        run("npm", "install", registry(), "--prefix", project, "mecha-run")
        for group, scope in [("npm", "@modelcontextprotocol"), ("types", "@types")]:
            (project / "node_modules" / scope).symlink_to(PEERS / group / "node_modules" / scope)
        return project

    def spelt(self, policy):
        return {re.sub("_(.)", lambda it: it[1].upper(), key): policy[key] for key in policy}

    def driver(self):
        return ["node", "-e", self.DRIVER]

    def agent(self, source):
        """The example needs no annotation, so it is JavaScript too."""
        (self.project() / "agent.mjs").write_text(source)
        return ["node", self.project() / "agent.mjs"]

    def check_types(self, right, wrong):
        lines = ['import { stdioParameters } from "mecha-run";']
        for policy in right + wrong:
            lines += ["// @ts-expect-error"] if policy in wrong else []
            lines.append(f'stdioParameters(["server"], {json.dumps(self.spelt(policy))});')
        (self.project() / "calls.mts").write_text("\n".join(lines))
        shutil.copy(STAGE / self.EXAMPLE, self.project())
        flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"]
        tsc = PEERS / "types/node_modules/.bin/tsc"
        run(tsc, *flags, "calls.mts", self.EXAMPLE, cwd=self.project())

    def test_a_policy_whose_keys_would_be_missed_is_an_error(self):
        script = """const { stdioParameters } = require("mecha-run");
const inherited = Object.create({ readOnly: true });
for (const policy of [new Map([["readOnly", true]]), inherited, ["-y"], { workspace: undefined }])
  require("assert").throws(() => stdioParameters(["server"], policy), TypeError);"""
        run("node", "-e", script, cwd=self.project())


if PHASE == "fetch":
    line = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "."]
    run(STAGE / "mecha-run", "prepare", "--", *line, cwd=directory())
else:
    unittest.main(argv=["check.py", *sys.argv[3:]])

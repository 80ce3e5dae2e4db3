"""A user with a throwaway home, one project, and one server in Cursor's config."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import cases
from client import Client, Failed

ALLOW = re.compile(r"mecha-run allow [^\n`]+")


class User:
    def __init__(self, home, name, values, env):
        self.home, self.project, self.mark = home, home / "project", values["MARK"]
        self.token = values["TOKEN"]
        self.case = cases.load(HOME=home, PROJECT=self.project, **values)[name]
        self.env, self.config = env | {"HOME": str(home)}, home / ".cursor/mcp.json"
        command, *args = self.case.words
        entry = {"command": command, "args": args, "env": self.case.env}
        files = {"~/.cursor/mcp.json": json.dumps({"mcpServers": {name: entry}}), "README": ""}
        files["~/.gitconfig"] = "[user]\nname = Test\nemail = test@example.com\n"
        for file, text in (files | self.case.files).items():
            path = home / file[2:] if file.startswith("~/") else self.project / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.run("sh", "-c", "git init --quiet && git commit --quiet --allow-empty -m first")

    def run(self, *words, check=True):
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        ended = subprocess.run(words, env=self.env, cwd=self.project, check=False, **streams)
        if check and ended.returncode:
            raise Failed(f"{shlex.join(words)}: {ended.stdout}{ended.stderr}")
        return ended

    def paste(self, text):
        """Runs each `allow` command that the text gives, and returns their flags."""
        commands = list(dict.fromkeys(ALLOW.findall(text)))
        for command in commands:
            self.run("sh", "-c", f"{command} --yes")
        return [it.split(maxsplit=3)[3].replace(str(self.home), "~") for it in commands]

    def entry(self):
        entry = json.loads(self.config.read_text())["mcpServers"][self.case.name]
        return [entry["command"], *entry["args"]]

    def client(self, words=None, env=None):
        return Client(words or self.entry(), self.env | self.case.env | (env or {}), self.project)

    def work(self, client):
        """Makes the case's calls, and fails unless each gives its result."""
        kept = ""
        for call in self.case.calls:
            args = json.loads(json.dumps(call.get("args", {})).replace("@KEPT@", kept))
            text = client.call(call["tool"], args, call.get("expect", self.mark))
            kept = re.search(call["keep"], text)[1] if "keep" in call else kept
        if self.case.saves and not any(self.home.glob(self.case.saves)):
            raise Failed(f"there is no file {self.case.saves}")

    def installed(self):
        """What the line would run, outside any sandbox, and its package."""
        if name := self.case.control.get("package"):
            modules = Path(self.env["XDG_CACHE_HOME"], "node_modules")
            package = json.loads((modules / name / "package.json").read_text())
            return [str(modules / ".bin" / name), *self.case.words[2:]], package
        plan = self.run("mecha-run", "explain", "--json", "--", *self.case.words).stdout
        (plan,) = json.loads(plan)["servers"]
        if not Path(plan["program"]).exists():
            raise Failed("its package was not fetched")
        args = self.case.words[len(self.case.words) - plan["argument_count"] :]
        return [plan["program"], *args, *self.case.control.get("args", [])], plan["package"]

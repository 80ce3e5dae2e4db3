"""`check.py CLIENT NODE_MODULES`: one real client, before and after `protect`."""

import re
import sys
import tempfile
import time
from pathlib import Path

from clients import CLIENTS
from server import ARGUMENTS, MARK, NEEDS
from user import User


class Checks:
    def __init__(self, name, modules, root):
        self.name, self.user, self.failures = name, User(root), 0
        self.client = CLIENTS[name](self.user, modules)
        self.starts = set(self.client.starts.split())

    def expect(self, promise, holds, evidence):
        print(f"{self.name}: {'ok    ' if holds else 'FAILED'} {promise}", flush=True)
        if not holds:
            self.failures += 1
            print(*(f"    {line[:200]}" for line in str(evidence).splitlines()[-20:]), sep="\n")

    def prompt(self, state):
        """Gives the records of the servers that ran unconfined."""
        user, model = self.user, self.user.model
        model.forget()
        output = self.client.prompt()
        result = f"{MARK} {user.secret} and is {state}"
        has_result = any(result in body for body in model.requests)
        self.expect(f"the model gets the result of a server that is {state}", has_result, output)
        missing = [it for it in self.starts if not any(it in tool for tool in model.tools)]
        self.expect("it is offered the tool of each server", not missing, f"{missing}\n{output}")
        return user.take_records()

    def control(self):
        records = self.prompt("free")
        self.expect(f"it starts: {self.client.starts}", set(records) == self.starts, set(records))
        if self.client.config:
            file = self.user.home / self.client.config
            _, output = self.user.run("mecha-run", "call", "good__reveal", "--config", file)
            given = f"{ARGUMENTS} {records.get('good')}"
            self.expect("mecha expands variables as it does", given in output, f"{given}\n{output}")
        code, output = self.user.run("mecha-run", "doctor")
        self.expect("doctor finds a problem", code == 1 and "unprotected" in output, output)

    def protected(self):
        code, output = self.user.run("mecha-run", "protect", "--yes")
        self.expect("protect succeeds", code == 0, output)
        records = self.prompt("confined")
        self.expect("no server runs unconfined", not records, f"{set(records)}\n{output}")
        homes = [self.user.home / it / "mecha/homes/v1" for it in ("data", ".local/share")]
        named, default = (sorted(it.name for it in path.glob("good-*")) for path in homes)
        self.expect("there is one store", named and not default, [named, default])
        code, output = self.user.run("mecha-run", "doctor")
        self.expect("doctor finds none", code == 0, output)

    def denied(self):
        """The user pastes each hint's command while the conversation goes on."""
        user, pasted = self.user, {}
        letter = user.write("letters/a.txt", "")
        needs = [user.project / NEEDS, user.project / "sub" / NEEDS]
        for file in needs:
            user.write(file, [user.model.server_port, str(letter)])

        def paste(body):
            for command in set(re.findall(r'mecha-run allow good [^"\\]+', body)) - set(pasted):
                pasted[command] = user.run("sh", "-c", f"{command} --yes")
                # opencode 2 restarts the server by itself when its file changes.
                time.sleep(3)

        user.model.on_request = paste
        self.prompt("confined")
        flags = [command.split()[3] for command in pasted]
        self.expect("it took one hint each", flags == ["--allow-host", "--ro"], pasted)
        for file in needs:
            file.unlink()

    def broken(self):
        self.user.breaker.touch()
        output = self.client.status()

        def shows(pattern, name):
            return re.search(pattern.format(name), output)

        connected, failed = self.client.connected, self.client.failed
        is_right = shows(failed, "broken") and not shows(failed, "good")
        is_right = is_right and (not connected or shows(connected, "good"))
        self.expect("it shows the broken server as failed", is_right, output)
        self.expect("it blanks no word of the reason", "[redacted]" not in output, output)


def main(name, modules):
    with tempfile.TemporaryDirectory(prefix="mecha-client-", ignore_cleanup_errors=True) as root:
        checks = Checks(name, Path(modules), Path(root).resolve())
        checks.user.env |= {"SET": "value", "EMPTY": ""}
        checks.client.set_up()
        checks.control()
        checks.protected()
        checks.denied()
        checks.broken()
    return checks.failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

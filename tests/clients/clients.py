"""Each client: its files, how to give it a prompt, and how it shows a failed server.

No server's name is part of another's, since tools are told apart by them.
"""

import json
import platform
import time

CPU = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]


class Client:
    # Under node_modules. With install scripts off, a package's own link may lead nowhere.
    program: str
    # The entries that it starts, which the run before `protect` confirms.
    starts: str
    # In the home: the file of `servers`, whose variables mecha must expand as the client does.
    config = None
    # Patterns for a server, `{}`, in what `status` prints.
    connected: str
    failed: str

    def __init__(self, user, modules):
        self.user, self.path = user, str(modules / self.program)

    def run(self, *words, **options):
        return self.user.run(self.path, *words, **options)[1]

    def status(self):
        return self.run("mcp", "list")

    def servers(self, **others):
        entry = self.user.entry
        return {
            "good": entry("good", "${env:SET}", "${EMPTY:-default}", "${UNSET:-default}", "$SET"),
            "broken": entry("broken"),
            "disabled": entry("disabled", disabled=True),
            "enabledfalse": entry("enabledfalse", enabled=False),
            **others,
        }

    def plugin_entry(self, name, root, variable):
        """One that starts only if it can read a file of its plugin that it does not name."""
        self.user.write(f"{root}/lib/server.py", self.user.server.read_text())
        self.user.write(f"{root}/start.sh", 'exec python3 "${0%/*}/lib/server.py" "$@"\n')
        return {"command": "sh", "args": [f"{variable}/start.sh", name]}


class Claude(Client):
    program = f"@anthropic-ai/claude-code-linux-{CPU}/claude"
    starts = "good broken disabled enabledfalse gitroot above baremap inline named"
    config = ".claude.json"
    connected, failed = "{}: .* Connected", "{}: .* Failed to connect"

    def set_up(self):
        user, entry, root = self.user, self.user.entry, "${CLAUDE_PLUGIN_ROOT}"
        user.env |= {"ANTHROPIC_BASE_URL": user.model.url, "ANTHROPIC_API_KEY": "mock"}
        user.env |= {"ENABLE_TOOL_SEARCH": "false"}
        own = {"mcpServers": {"gitroot": entry("gitroot", cwd="/nowhere")}}
        own |= {"hasTrustDialogAccepted": True}
        other = {"mcpServers": {"parent": entry("parent")}}
        projects = {str(user.project): own, str(user.project.parent): other}
        user.write(self.config, {"mcpServers": self.servers(), "projects": projects})
        user.write("work/.mcp.json", {"mcpServers": {"above": entry("above")}})

        servers = {name: {name: self.plugin_entry(name, f"market/{name}", root)} for name in NAMES}
        keys = {"inline": servers["inline"], "named": "./servers.json"}
        user.write("market/baremap/.mcp.json", servers["baremap"])
        user.write("market/named/servers.json", {"mcpServers": servers["named"]})
        for name in NAMES:
            manifest = {"name": name, **({"mcpServers": keys[name]} if name in keys else {})}
            user.write(f"market/{name}/.claude-plugin/plugin.json", manifest)
        plugins = [{"name": name, "source": f"./{name}"} for name in NAMES]
        market = {"name": "market", "owner": {"name": "test"}, "plugins": plugins}
        user.write("market/.claude-plugin/marketplace.json", market)
        self.run("plugin", "marketplace", "add", user.home / "market")
        for name in NAMES:
            self.run("plugin", "install", f"{name}@market")

    def prompt(self):
        words = "-p", "go", "--allowedTools", "mcp__good"
        return self.run(*words, cwd=self.user.project / "sub")


# The three places in which a plugin of Claude Code's can have its servers.
NAMES = ["baremap", "inline", "named"]


class Codex(Client):
    program = ".bin/codex"
    starts = "good broken disabled profile revived plugin"
    config = ".codex/config.toml"
    # It has no list of states. It names the required servers that failed, and stops.
    connected, failed = None, "failed to initialize: {}: "

    def set_up(self):
        user, entry = self.user, self.user.entry
        provider = {"name": "mock", "base_url": f"{user.model.url}/v1", "wire_api": "responses"}
        servers = self.servers(revived=entry("revived", enabled=False))
        top = 'model = "mock"\nmodel_provider = "mock"\n'
        # A server that is not required may miss the first prompt.
        required = {name: {**keys, "required": True} for name, keys in servers.items()}
        tables = toml("model_providers", {"mock": provider}) + toml("mcp_servers", required)
        user.write(self.config, top + tables)
        profile = {"profile": entry("profile", required=True), "revived": {"enabled": True}}
        user.write(".codex/work.config.toml", toml("mcp_servers", profile))
        user.env |= {"HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "127.0.0.1"}

        own = {**self.plugin_entry("plugin", "market/p", "."), "cwd": ".", "required": True}
        user.write("market/p/.mcp.json", {"mcpServers": {"plugin": own}})
        user.write("market/p/.codex-plugin/plugin.json", {"name": "p", "version": "1.0.0"})
        plugins = [{"name": "p", "source": {"source": "local", "path": "./p"}}]
        user.write("market/.agents/plugins/marketplace.json", {"name": "m", "plugins": plugins})
        self.run("plugin", "marketplace", "add", user.home / "market")
        self.run("plugin", "add", "p@m")

    def prompt(self):
        return self.run("exec", "--dangerously-bypass-approvals-and-sandbox", "-p", "work", "go")

    status = prompt


def toml(key, tables):
    def lines(table):
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in table.items())

    return "".join(f"[{key}.{name}]\n{lines(table)}" for name, table in tables.items())


class Gemini(Client):
    program = ".bin/gemini"
    starts = "good broken disabled enabledfalse extension"
    config = "gemini/.gemini/settings.json"
    connected, failed = "{}: .* Connected", "{}: .* Disconnected"

    def set_up(self):
        user, root = self.user, "gemini/.gemini/extensions/x"
        user.env |= {"GOOGLE_GEMINI_BASE_URL": user.model.url, "GEMINI_API_KEY": "mock"}
        user.env |= {"GEMINI_CLI_HOME": str(user.home / "gemini")}
        user.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
        settings = {"mcpServers": self.servers(excluded=user.entry("excluded"))}
        settings |= {"mcp": {"excluded": ["excluded"]}}
        settings |= {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        user.write(self.config, settings)
        servers = {"extension": self.plugin_entry("extension", root, "${extensionPath}")}
        manifest = {"name": "x", "version": "1.0.0", "mcpServers": servers}
        user.write(f"{root}/gemini-extension.json", manifest)

    def prompt(self):
        return self.run("--model", "gemini-2.5-flash", "--yolo", "--prompt", "go")


class Opencode(Client):
    program = f"opencode-linux-{CPU}/bin/opencode"
    starts = "good broken oldname dotdir nested"
    connected, failed = r"{}\W.*connected", r"{}\W.*failed"

    def set_up(self):
        user = self.user

        def table(*names, **keys):
            # In code mode, version 2 offers the model no tool of a server's.
            keys |= {"type": "local", "codemode": False}
            return {name: {"command": [str(user.server), name], **keys} for name in names}

        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"model": {}}}
        provider |= {"options": {"baseURL": f"{user.model.url}/v1", "apiKey": "mock"}}
        servers = table("good", "broken") | table("disabled", disabled=True)
        settings = {"model": "mock/model", "provider": {"mock": provider}}
        settings |= {"mcp": servers | table("switchedoff", enabled=False)}
        user.write(".config/opencode/opencode.json", settings)
        user.write(".config/opencode/config.json", {"mcp": table("oldname")})
        off = table("turnedoff", disabled=True)
        user.write(".opencode/opencode.json", {"mcp": table("dotdir") | {"servers": off}})
        user.write("work/opencode.json", {"mcp": table("above")})
        newer = table("nested", timeout={"startup": 60000}) | table("enabledfalse", enabled=False)
        user.write(user.project / "opencode.json", {"mcp": {"servers": newer}})

    def prompt(self):
        return self.run("run", "go")


class Opencode2(Opencode):
    program = f"@opencode/cli-linux-{CPU}/bin/opencode"
    starts = "good broken disabled enabledfalse dotdir above nested"

    def status(self):
        # Its service starts the servers in the background, and keeps them until it is stopped.
        for _ in range(60):
            output = super().status()
            if output.count("connected") + output.count("failed") >= len(self.starts.split()):
                break
            time.sleep(1)
        return output

    def prompt(self):
        self.status()
        output = super().prompt()
        self.run("service", "stop")
        return output


class Copilot(Client):
    program = f"@github/copilot-linux-{CPU}/copilot"
    starts = "good broken enabledfalse github plugin"
    config = ".copilot/mcp-config.json"
    connected, failed = '"{}","status":"connected"', '"{}","status":"failed"'

    def set_up(self):
        user = self.user
        user.env |= {"COPILOT_PROVIDER_BASE_URL": f"{user.model.url}/v1", "COPILOT_MODEL": "mock"}
        user.env |= {"COPILOT_OFFLINE": "true", "COPILOT_ALLOW_ALL": "true"}
        user.write(self.config, {"mcpServers": self.servers()})
        own = {"mcpServers": {"github": user.entry("github")}}
        user.write(user.project / ".github/mcp.json", own)
        servers = {"plugin": self.plugin_entry("plugin", "p", "${PLUGIN_ROOT}")}
        user.write("p/.mcp.json", {"mcpServers": servers})
        user.write("p/plugin.json", {"name": "p", "version": "1.0.0"})
        self.run("plugin", "install", user.home / "p")

    def prompt(self):
        return self.run("-p", "go", "--allow-all-tools", "--output-format", "json")

    status = prompt


CLIENTS = {client.__name__.lower(): client for client in [*Client.__subclasses__(), Opencode2]}

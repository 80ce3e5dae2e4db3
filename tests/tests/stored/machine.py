"""The machine that the fixtures are made and opened on: machine.py ROOT MECHA_RUN UV [keyring].

What mecha stores is keyed by paths and URLs. So in the mount and network namespaces that this is
started in, ROOT becomes /srv, and port 8000 has the files of /srv/registry, an OAuth issuer and
remote servers. It prints "ready", and lasts until its input ends.
"""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import server

SRV = Path("/srv")
ORIGIN = "http://localhost:8000"
BUS = "unix:path=/srv/bus"
BUS_CONFIG = f"""<busconfig><type>session</type><listen>{BUS}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""
ISSUER = {
    "issuer": ORIGIN,
    **{f"{name}_endpoint": f"{ORIGIN}/{name}" for name in ("authorization", "token")},
    **{f"{name}_endpoint": f"{ORIGIN}/{name}" for name in ("registration", "revocation")},
    "code_challenge_methods_supported": ["S256"],
    "token_endpoint_auth_methods_supported": ["client_secret_post"],
}


class Site(http.server.BaseHTTPRequestHandler):
    """Notes each request in /srv/requests. /srv/expired makes it refuse the first access token."""

    def do_GET(self):
        path, _, query = self.path.replace("%2f", "/").partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode("latin-1")
        fields, token = dict(parse_qsl(query or body)), self.headers["Authorization"]
        with (SRV / "requests").open("a") as log:
            print(path, token, body, file=log)
        file = SRV / "registry" / path.strip("/")
        valid = ["Bearer access-2"] + ([] if (SRV / "expired").exists() else ["Bearer access-1"])
        if path == "/private" and token not in valid:
            challenge = f'Bearer resource_metadata="{ORIGIN}/about", scope="notes"'
            self.send(401, "", {"WWW-Authenticate": challenge})
        elif path in ("/private", "/public"):
            self.remote(body)
        elif path == "/about":
            self.send(200, {"resource": f"{ORIGIN}/private", "authorization_servers": [ORIGIN]})
        elif path == "/.well-known/oauth-authorization-server":
            self.send(200, ISSUER)
        elif path == "/registration":
            self.send(201, {"client_id": "client-1", "client_secret": "secret-1"})
        elif path == "/authorization":
            back = urlencode({"code": "code-1", "state": fields["state"]})
            self.send(302, "", {"Location": f"{fields['redirect_uri']}?{back}"})
        elif path == "/token":
            number = 1 if "code" in fields else 2
            tokens = {f"{kind}_token": f"{kind}-{number}" for kind in ("access", "refresh")}
            self.send(200, {**tokens, "token_type": "Bearer", "expires_in": 2_000_000_000})
        elif file.is_file():
            kind = "text/html" if path.startswith("/simple/") else "application/json"
            self.send(200, file.read_bytes(), {"Content-Type": kind})
        else:
            self.send(200 if path == "/revocation" else 404, "")

    do_HEAD = do_POST = do_GET

    def remote(self, body):
        if self.command != "POST":
            self.send(405, "")
        elif "id" in (request := json.loads(body)):
            self.send(200, server.answer(request, "remote"))
        else:
            self.send(202, "")

    def send(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode() if body else b""
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Cache-Control": "no-store"}
        for name, value in {**usual, "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def lay_out(root, mecha_run, uv):
    for name in ("bin", "home/.config/uv", "workspace/docs", "workspace/out", "workspace/private"):
        (root / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(server.__file__, root / "workspace/server.py")
    (root / "home/.npmrc").write_text(f"registry={ORIGIN}/\naudit=false\nfetch-retries=0\n")
    settings = f"python-downloads = 'never'\nindex-url = '{ORIGIN}/simple'\n"
    (root / "home/.config/uv/uv.toml").write_text(settings)
    programs = {"mecha-run": mecha_run, "uv": uv, "uvx": f"{uv}x"}
    for name, program in programs.items():
        (root / "bin" / name).touch()
        subprocess.run(["mount", "--bind", program, root / "bin" / name], check=True)
    subprocess.run(["mount", "--rbind", root, SRV], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": "/usr/bin:/sbin"})


def start_keyring():
    """The bus lets in no user without an account, so nss_wrapper gives this one an account."""
    (SRV / "passwd").write_text(f"ada:x:{os.getuid()}:{os.getgid()}::/srv:/bin/sh\n")
    (SRV / "group").write_text(f"ada:x:{os.getgid()}:\n")
    (SRV / "bus.conf").write_text(BUS_CONFIG)
    env = {f"NSS_WRAPPER_{name.upper()}": f"/srv/{name}" for name in ("passwd", "group")}
    env |= {f"DBUS_{kind}_BUS_ADDRESS": BUS for kind in ("SESSION", "SYSTEM")}
    env |= {"LD_PRELOAD": "libnss_wrapper.so", "HOME": "/srv", "XDG_RUNTIME_DIR": "/srv"}
    # Capabilities in this namespace would make GNOME Keyring give up.
    plain = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--pdeathsig=KILL"]
    quiet = {"env": env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    bus = [*plain, "dbus-daemon", "--config-file=/srv/bus.conf", "--print-address"]
    daemons = [subprocess.Popen(bus, **quiet)]
    daemons[0].stdout.readline()
    keyring = [*plain, "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
    daemons.append(subprocess.Popen(keyring, stdin=subprocess.PIPE, **quiet))
    daemons[1].stdin.write(b"password")
    daemons[1].stdin.close()
    ask = "dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets"
    ask += " org.freedesktop.Secret.Service.ReadAlias string:default"
    while b"/collection/" not in subprocess.run(ask.split(), check=False, **quiet).stdout:
        assert all(daemon.poll() is None for daemon in daemons), "the keyring did not start"
        time.sleep(0.02)
    return daemons


if __name__ == "__main__":
    lay_out(Path(sys.argv[1]), *sys.argv[2:4])
    os.chdir(SRV / "workspace")
    os.environ["HOME"] = str(SRV)
    daemons = start_keyring() if sys.argv[4:] else []
    site = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Site)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
    for daemon in daemons:
        daemon.kill()
        daemon.wait()

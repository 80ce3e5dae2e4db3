"""An OIDC issuer that approves every login, and a remote MCP server at /mcp.

It prints its plain address and its issuer URL. With the argument `tls` that is https, with the
certificate in issuer.pem. The test steers it at /mint and /set, and reads its requests at /seen.
"""

import datetime
import ipaddress
import json
import ssl
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

KEYS = {
    "rsa": ("RS256", rsa.generate_private_key(65537, 2048)),
    "ec": ("ES256", ec.generate_private_key(ec.SECP256R1())),
    "ed": ("EdDSA", ed25519.Ed25519PrivateKey.generate()),
    "next": ("ES256", ec.generate_private_key(ec.SECP256R1())),
    "shared": ("HS256", "a secret that the key set gives away"),
}
STATE = {"listed": ["rsa", "ec", "ed", "shared"], "is_down": False, "metadata": {}}
SEEN = []
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "far", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "far"}]},
}


def jwk(name):
    algorithm, key = KEYS[name]
    public = key if isinstance(key, str) else key.public_key()
    members = jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True)
    return {**members, "kid": name, "alg": algorithm}


def mint(key="ec", kid=None, alg=None, lasts=600, **claims):
    usual = {"iss": ISSUER, "aud": "mecha", "sub": "ada", "groups": ["staff"]}
    claims = {**usual, "exp": time.time() + lasts, "jti": uuid.uuid4().hex, **claims}
    claims = {name: value for name, value in claims.items() if value is not None}
    algorithm, private = KEYS[key]
    headers = {} if kid == "" else {"kid": kid or key}
    private = None if alg == "none" else private
    return jwt.api_jws.encode(json.dumps(claims).encode(), private, alg or algorithm, headers)


def metadata():
    return {
        "issuer": ISSUER,
        "jwks_uri": f"{ISSUER}/keys",
        **{f"{it}_endpoint": f"{ISSUER}/{it}" for it in ["authorization", "token", "registration"]},
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        **STATE["metadata"],
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        fields = json.loads(body) if body[:1] == "{" else dict(parse_qsl(body or url.query))
        SEEN.append(f"{self.path} {self.headers} {body}")
        match url.path:
            case "/mint":
                self.reply(200, mint(**fields))
            case "/set":
                self.reply(200, STATE.update(fields))
            case "/seen":
                self.reply(200, SEEN)
            case "/mcp" if "id" in fields:
                result = RESULTS.get(fields["method"], {})
                self.reply(200, {"jsonrpc": "2.0", "id": fields["id"], "result": result})
            case "/mcp":
                self.reply(202 if fields else 405, None)
            case _ if STATE["is_down"]:
                self.reply(500, {})
            case "/.well-known/openid-configuration":
                self.reply(200, metadata())
            case "/keys":
                keys = [{"kty": "of the future"}, *map(jwk, STATE["listed"])]
                self.reply(200, {"keys": keys}, {"cache-control": "public, max-age=1"})
            case "/registration":
                self.reply(201, {**fields, "client_id": "client"})
            case "/authorization":
                answer = {
                    "code": "code",
                    **({"state": fields["state"]} if "state" in fields else {}),
                }
                self.reply(302, {}, {"location": f"{fields['redirect_uri']}?{urlencode(answer)}"})
            case "/token":
                token = mint(key="rsa", aud=fields["resource"])
                self.reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": 600})
            case _:
                self.reply(404, {})

    def do_POST(self):
        self.do_GET()

    def reply(self, status, document, headers=None):
        body = b"" if document is None else json.dumps(document).encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(body)}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def with_tls(server):
    key, now = KEYS["ec"][1], datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=issuer")
    day = datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = unsigned.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    Path("issuer.pem").write_bytes(certificate.public_bytes(pem))
    Path("issuer.key").write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("issuer.pem", "issuer.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"https://127.0.0.1:{server.server_port}"


plain = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
ISSUER = f"http://127.0.0.1:{plain.server_port}"
if "tls" in sys.argv:
    ISSUER = with_tls(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
print(f"127.0.0.1:{plain.server_port} {ISSUER}", flush=True)
plain.serve_forever()

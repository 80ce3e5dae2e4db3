"""The test's certificate authority, and an OIDC issuer at the guide's address."""

import json
import ssl
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

URL = "https://login.example.com"
KEY = rsa.generate_private_key(65537, 2048)


def certify(name, host=None):
    """Writes NAME.crt and NAME.key: those of `host`, signed by ca.crt, or else those of a CA."""
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 \
        -subj /CN={name} -keyout {name}.key -out {name}.crt"
    if host:
        command += f" -CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:{host} \
            -addext basicConstraints=CA:FALSE"
    else:
        command += " -addext keyUsage=keyCertSign"
    subprocess.run(command.split(), check=True, capture_output=True)


def token(subject, **changes):
    now = int(time.time())
    claims = {"iss": URL, "aud": "https://mcp.example.com/mcp", "sub": subject}
    claims |= {"groups": ["engineering"], "iat": now, "exp": now + 3600, "jti": uuid.uuid4().hex}
    return jwt.encode(claims | changes, KEY, "RS256", {"kid": "1"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        documents = {
            "/.well-known/openid-configuration": {"issuer": URL, "jwks_uri": f"{URL}/keys"},
            "/keys": {"keys": [key | {"kid": "1", "alg": "RS256"}]},
        }
        body = json.dumps(documents.get(self.path)).encode()
        self.send_response(200 if self.path in documents else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def start(address):
    certify("ca")
    certify("issuer", "login.example.com")
    server = ThreadingHTTPServer((address, 443), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("issuer.crt", "issuer.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()

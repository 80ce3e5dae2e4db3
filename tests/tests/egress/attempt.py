"""Makes each attempt with plain sockets, and prints what came of it.

An attempt is HOW,HOST,PORT and then the names to ask for. With `tunnel-` before HOW, it goes
through the HTTP proxy, if there is one.
"""

import os
import socket
import ssl
import sys

# Made before any connection, since the relay waits only briefly for a client to name its host.
TLS = ssl.create_default_context(cafile="site.pem")


def page(connection, name, headers=""):
    connection.sendall(f"GET / HTTP/1.1\r\nHost: {name}\r\n{headers}\r\n".encode())
    return connection.recv(999).split(b"\r\n\r\n")[1].decode()


def http(connection, *names):
    return [page(connection, name) for name in names][-1]


def tls(connection, name):
    return page(TLS.wrap_socket(connection, server_hostname=name), name)


def websocket(connection, name):
    page(connection, name, "Upgrade: websocket\r\n")
    connection.sendall(b"\x81\x02hi")
    return connection.recv(4)[2:].decode()


def smtp(connection, _name):
    greeting = connection.recv(99).split()[1].decode()
    connection.sendall(b"quit")
    connection.shutdown(socket.SHUT_WR)
    return greeting + connection.makefile().read()


def attempt(how, host, port, *names):
    if how == "resolve":
        found = socket.getaddrinfo(host, port, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
        return found[0][4][0]
    if how.startswith("tunnel-") and "HTTP_PROXY" in os.environ:
        proxy_port = os.environ["HTTP_PROXY"].rsplit(":", 1)[1]
        connection = socket.create_connection(("127.0.0.1", proxy_port), 60)
        connection.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
        if b" 200 " not in connection.recv(999):
            raise ConnectionRefusedError
    else:
        connection = socket.create_connection((host, port), 60)
    with connection:
        return globals()[how.removeprefix("tunnel-")](connection, *(names or [host]))


for words in sys.argv[1:]:
    try:
        print(words, attempt(*words.split(",")))
    except TimeoutError:
        print(words, "hung")
    except (OSError, IndexError):
        print(words, "failed")

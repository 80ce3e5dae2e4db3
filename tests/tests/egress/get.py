"""Prints a page: get.py urllib|httpx URL."""

import ssl
import sys
import urllib.request

library, url = sys.argv[1:]
tls = ssl.create_default_context(cafile="site.pem")
if library == "httpx":
    import httpx

    print(httpx.get(url, verify=tls, timeout=60).raise_for_status().text, end="")
else:
    print(urllib.request.urlopen(url, context=tls, timeout=60).read().decode(), end="")

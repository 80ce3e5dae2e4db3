"""Logs in with the official Python SDK, which is given only the URL, and calls `a__read`."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

URL = sys.argv[1]


class User:
    """The storage, and a browser that follows the first redirect."""

    tokens = client = answer = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client

    async def visit(self, url):
        self.answer = httpx2.URL(httpx2.get(url).headers["location"]).params

    async def come_back(self):
        return AuthorizationCodeResult(**self.answer)


async def main():
    user, about = User(), OAuthClientMetadata(redirect_uris=["http://127.0.0.1/back"])
    http = httpx2.AsyncClient(
        auth=OAuthClientProvider(URL, about, user, user.visit, user.come_back), timeout=120
    )
    async with Client(streamable_http_client(URL, http_client=http)) as client:
        print((await client.call_tool("a__read", {})).content[0].text)


asyncio.run(main())

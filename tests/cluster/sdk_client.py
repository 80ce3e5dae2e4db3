"""Calls tools with the official Python SDK: sdk_client.py ERA URL CALLS, with the token in TOKEN."""

import asyncio
import json
import os
import ssl
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(era, url, calls):
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    http = httpx2.AsyncClient(headers=headers, timeout=120, verify=ssl.create_default_context())
    async with Client(streamable_http_client(url, http_client=http), mode=era) as client:
        results = [await client.call_tool(*call) for call in json.loads(calls)]
        texts = [result.content[0].text for result in results]
        print(json.dumps({"revision": client.protocol_version, "texts": texts}))


asyncio.run(main(*sys.argv[1:]))

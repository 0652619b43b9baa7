"""The official Python client. support/sdk_clients.py describes the arguments and the output."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def print_url(url):
    print(url, flush=True)


async def wait_until_rejected(url, authorization):
    """Polls outside the SDK, so that the SDK still has the expired token afterwards."""
    async with asyncio.timeout(20), httpx2.AsyncClient(headers={"Authorization": authorization}) as http:
        while (await http.post(url)).status_code != 401:
            await asyncio.sleep(0.1)


async def main(mode, call, target, *arguments):
    headers = {"Authorization": f"Bearer {token}"} if (token := os.environ.get("TOKEN")) else {}
    auth = None
    if name := os.environ.get("OAUTH_NAME"):
        auth = BrowserAuth(name, open_url=print_url, client_metadata_url=os.environ.get("OAUTH_DOCUMENT"))
    sent_authorizations = []

    async def record_authorization(request):
        sent_authorizations.append(request.headers.get("Authorization"))

    async with httpx2.AsyncClient(headers=headers, auth=auth, event_hooks={"request": [record_authorization]}) as http:
        if "://" in target:
            server = streamable_http_client(target, http_client=http)
        else:
            server = StdioServerParameters(command=target, args=list(arguments))
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            result = await client.call_tool(**json.loads(call))
            report = {"revision": client.protocol_version, "tools": tools, "result": result, "parallel_results": []}
            for _ in range(int(os.environ.get("EXPIRY_ROUNDS", "0"))):
                await wait_until_rejected(target, sent_authorizations[-1])
                calls = [client.call_tool(**json.loads(call)) for _ in range(int(os.environ["PARALLEL_CALLS"]))]
                report["parallel_results"] += await asyncio.gather(*calls)
            print(json.dumps(report, default=lambda model: model.model_dump(mode="json", by_alias=True)))


asyncio.run(main(*sys.argv[1:]))

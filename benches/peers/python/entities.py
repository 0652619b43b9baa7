"""`get_entity_details` on the official Python SDK's low-level server. Usage: python entities.py SOCKET"""

import functools
import os
import sys

import aiohttp
import uvicorn
from mcp import types
from mcp.server import Server
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError
from pydantic_core import from_json, to_json


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: PositiveInt


TOOL = types.Tool(
    name="get_entity_details",
    description="Read one existing STDTBank entity by positive integer ID.",
    input_schema=Arguments.model_json_schema(),
)


@functools.cache
def get_upstream_session() -> aiohttp.ClientSession:
    """Created on first use, because it requires the running event loop."""
    credential = aiohttp.encode_basic_auth(
        os.environ["STDT_REST_USERNAME"], os.environ["STDT_REST_APPLICATION_PASSWORD"]
    )
    headers = {"Accept": "application/json", "Authorization": credential}
    pool = aiohttp.TCPConnector(keepalive_timeout=600)
    return aiohttp.ClientSession(
        os.environ["STDT_REST_BASE_URL"], connector=pool, headers=headers, raise_for_status=True
    )


async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[TOOL])


async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        arguments = Arguments.model_validate(params.arguments)
    except ValidationError as error:
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    async with get_upstream_session().get(f"/wp-json/eqstdt/v1/entities/{arguments.id}") as response:
        entity = from_json(await response.read())
    return types.CallToolResult(content=[types.TextContent(text=to_json(entity).decode())], structured_content=entity)


server = Server("STDTBank Read-Only", version="0.1.0", on_list_tools=list_tools, on_call_tool=call_tool)
app = server.streamable_http_app(json_response=True)
uvicorn.run(app, uds=sys.argv[1], loop="uvloop", http="httptools", log_level="warning", timeout_keep_alive=3600)

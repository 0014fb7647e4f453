"""Usage: mcp_session.py ABX FOLDER. Calls every tool with the official MCP SDK, and prints the revisions used."""

import base64
import json
import os
import sys

import anyio
import jsonschema
from mcp import Client, StdioServerParameters

PROGRAM, FOLDER = sys.argv[1:]
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()


async def use_every_tool(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    unused = set(tools)

    async def call(name, **arguments):
        jsonschema.validate(arguments, tools[name].input_schema)
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result
        unused.discard(name)
        return result.content[0]

    async def text(name, **arguments):
        return (await call(name, **arguments)).text

    assert tools["read_file"].annotations.read_only_hint and tools["kill_sandbox"].annotations.destructive_hint
    assert json.loads(await text("get_capabilities"))["shared_folder"] == FOLDER
    assert await text("run_code", code="6 * 7") == "[value]\n42"
    assert (await client.call_tool("run_command", {"command": "false"})).is_error
    await call("write_file", path="a.png", content=PNG, encoding="base64")
    await call("download_file", remote_path="a.png")
    await call("upload_file", local_path="a.png", remote_path="b.png")
    assert "b.png (8 bytes)" in await text("list_files")
    image = await call("read_file", path="b.png")
    assert (image.mime_type, image.data) == ("image/png", PNG)

    async with anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "run_command", {"command": "echo $$ >pid; exec sleep 987"})
        await call("run_command", command="until [ -s pid ]; do sleep 0.02; done")
        group.cancel_scope.cancel()
    await call("run_command", command="while [ -e /proc/$(cat pid) ]; do sleep 0.02; done")

    task = json.loads(await text("start_task", command="sleep 987"))["task_id"]
    assert await text("get_task", task_id=task) == "[running]"
    assert await text("cancel_task", task_id=task) == "[cancelled]"
    second = json.loads(await text("create_sandbox"))["sandbox_id"]
    assert (await text("verify_sandbox")).startswith("Linux")
    assert len(json.loads(await text("list_sandboxes"))["sandboxes"]) == 2
    await call("set_sandbox_timeout", timeout=99)
    await call("retain_sandbox")
    assert json.loads(await text("get_sandbox"))["sandbox_id"] == second
    await call("kill_sandbox", sandbox_id=second)
    assert not unused


async def main():
    server = StdioServerParameters(command=PROGRAM, args=["mcp", "start", "--folder", FOLDER], env=dict(os.environ))
    for mode in "auto", "legacy":
        async with Client(server, mode=mode) as client:
            await use_every_tool(client)
            print(client.protocol_version)


anyio.run(main)

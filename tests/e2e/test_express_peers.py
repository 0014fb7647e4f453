"""alicloud-express and its mocks, against Alibaba's own clients."""

import json
import shlex
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from harness.express import PROVIDER, open_cloud, run
from mocks.pop import KINDS

SCRIPTS = Path(__file__).resolve().parent / "clients"
AWKWARD = "a b+c*~'()!/%&=é中"
ACTIONS = sorted({action for kind in KINDS.values() for action in kind.actions.values()} - {"CreateQuota"})


@pytest.fixture
def cloud(api):
    with open_cloud(api) as cloud:
        yield cloud


def output_of(abx, *argv, input=None, env=None):
    process = abx.spawn(argv, env=env, stdin=subprocess.PIPE, text=True)
    stdout, stderr = process.communicate(json.dumps(input))
    assert process.returncode == 0, stderr
    return json.loads(stdout or "null")


def samples(schema):
    """Values that together set every member of a schema."""
    if schema["type"] == "object":
        full = {name: samples(member)[0] for name, member in schema["properties"].items()}
        choices = {each["required"][0] for each in schema.get("oneOf", [])}
        return [{name: full[name] for name in full.keys() - (choices - {kept})} for kept in choices or [None]]
    if schema["type"] == "array":
        return [samples(schema["items"])]
    return schema.get("enum") or [{"string": AWKWARD, "integer": 7, "number": 0.5, "boolean": True}[schema["type"]]]


def check_is_full(value, schema, place):
    assert value not in (None, []), place
    for name, member in schema.get("properties", {}).items():
        check_is_full(value.get(name), member, f"{place}.{name}")
    if "items" in schema:
        check_is_full(value[0], schema["items"], place)


@pytest.fixture
def exchanges(abx, clients, cloud):
    """Runs each signed command with its fullest input, and has the mock give the SDK's fullest answer."""
    answers = output_of(abx, clients / "python", "-B", SCRIPTS / "alibaba_sdk.py", "answers", input=ACTIONS)
    cloud.pop.serve = lambda request: answers[request.headers["x-acs-action"]]
    for command in cloud.by_key.get(f"/providers/{PROVIDER}/commands")["commands"]:
        if command["id"].startswith(("sandbox.", "snapshot.", "api-key.prepare", "api-key.resolve")):
            continue
        for input in samples(command["input_schema"]):
            if "secret_file" in input:
                input["secret_file"] = str(abx.work / command["id"])
            check_is_full(run(cloud.by_access_key, command["id"], **input), command["output_schema"], command["id"])
    assert sorted({each.headers["x-acs-action"] for each in cloud.pop.requests}) == ACTIONS
    return list(cloud.pop.requests)


def test_the_sdk_sends_the_same_requests(abx, clients, cloud, exchanges):
    def essence(request):
        return {
            "action": request.headers["x-acs-action"],
            "route": [request.method, *map(unquote, request.path.split("/"))],
            "id": unquote([*request.path.split("/"), ""][4]),
            "query": request.query,
            "body": request.json or None if request.body else None,
        }

    pop, ours = cloud.pop, [essence(each) for each in exchanges]
    script = [clients / "python", "-B", SCRIPTS / "alibaba_sdk.py"]
    direct = {"HTTP_PROXY": None}  # the SDK ignores NO_PROXY
    output_of(abx, *script, "replay", pop.address, pop.key_id, pop.key_secret, input=ours, env=direct)
    assert [essence(each) for each in pop.requests[len(ours) :]] == ours


def test_openapi_core_gives_the_same_signatures(abx, clients, cloud):
    pop = cloud.pop
    id = run(cloud.by_access_key, "team.create", team_name=AWKWARD)["data"]["team_id"]
    pop.records["teams"][AWKWARD] = pop.records["teams"][id]
    run(cloud.by_access_key, "team.update", team_id=AWKWARD, description=AWKWARD)
    pop.token = "sts+token/=="
    temporary = cloud.by_access_key.using(provider_options={"management_url": pop.url, "security_token": pop.token})
    run(temporary, "volume.list", volume_name=AWKWARD, max_results=3, status="", team_id="t")
    run(temporary, "team.delete", team_id=id)
    requests = [
        {"method": r.method, "pathname": r.path, "query": r.query, "headers": dict(r.headers), "body": r.body.decode()}
        for r in pop.requests
    ]
    env = {"NODE_PATH": clients.parent / "node_modules"}
    theirs = output_of(abx, "node", SCRIPTS / "acs3.cjs", pop.key_id, pop.key_secret, input=requests, env=env)
    assert theirs == [each.headers["Authorization"] for each in pop.requests]


PYTHON_SDK = """
import asyncio, json
from agent_sandbox import ProviderSandbox
from agent_sandbox.providers.commands import list_commands, run_command

async def main():
    box = await ProviderSandbox.create(envs={"A": "é"}, volume_mounts={"/mnt/data": "data"})
    await box.files.write("folder/file", "text")
    names = [entry.name for entry in await box.files.list("folder")]
    result = await box.commands.run("sh -c 'echo $A'")
    wish = {"sandbox_id": box.id, "timeout": 99}
    renewed = await run_command("alicloud-express", "sandbox.timeout", wish, confirm=True)
    await box.kill()
    print(json.dumps([names, result.stdout, renewed["timeout"], len(await list_commands("alicloud-express"))]))

asyncio.run(main())
"""


def test_the_python_sdk_runs_its_own_client_and_our_commands(abx, clients, cloud):
    env = {
        "ABX_BIN": shlex.quote(str(abx.program)),
        "ABX_SANDBOX_API_KEY": cloud.express.key,
        "ABX_ALICLOUD_EXPRESS_SANDBOX_BASE_URL": cloud.express.url,
        "ABX_SANDBOX_DOMAIN": "sandbox.test",
    }
    assert output_of(abx, clients / "python", "-B", "-c", PYTHON_SDK, env=env) == [["file"], "é\n", 99, 40]
    assert cloud.express.sandboxes == {}

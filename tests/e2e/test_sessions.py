"""Connections, which say what provider and account to use, and the sessions that are keyed by them."""

import pytest
from harness.client import fails
from harness.procs import background

FORGET_ONCE = """
if os.path.exists("forgot"):
    result = usual()
else:
    open("forgot", "w").close()
    raise Failure(-32002, sdk_code="E2009")
"""


def sessions(api):
    return api.get("/health")["sessions"]


def test_the_body_replaces_the_header_whole(abx, plugin):
    other = abx.install("other")
    record = plugin.api.using(provider_options={"account": "a"}).post("/sandboxes", connection={"provider": "other"})
    assert record["provider"] == "other"
    assert other.params("initialize")["config"] == {}
    assert not plugin.calls()


def test_the_default_provider_is_local(api):
    assert api.using(provider="", api_key=None).post("/sandboxes")["provider"] == "local"


def test_an_unknown_provider_is_named(api):
    with fails("E8001", "absent", status=404):
        api.using(provider="absent").ids()
    with fails("E8002", status=400):
        api.using(provider="../local").ids()


def test_an_id_may_name_its_provider(abx, plugin):
    abx.install("other")
    sandbox_id = plugin.api.create().id
    assert abx.api.sandbox(f"demo:{sandbox_id}").get()["sandbox_id"] == sandbox_id
    with fails("E8030", "demo", "other", status=400):
        plugin.api.sandbox(f"other:{sandbox_id}").get()


def test_options_are_typed_defaulted_and_checked(abx, api):
    fields = "[config.fields.size]\ntype = 'int'\nrequired = true\n[config.fields.region]\ndefault = 'north'"
    plugin = abx.install(tables=fields)
    for options, culprit in ({}, "size"), ({"size": "big"}, "size"), ({"size": 1, "sise": 2}, "sise"):
        with fails("E8002", culprit, status=400):
            plugin.api.using(provider_options=options).ids()
    assert not plugin.calls()
    plugin.api.using(provider_options={"size": "3"}).ids()
    assert plugin.params("initialize")["config"] == {"size": 3, "region": "north"}
    plugin.api.using(provider_options={"size": 3}, region="south").ids()
    assert plugin.params("initialize")["config"]["region"] == "south"


def test_a_key_reaches_only_a_provider_that_inherits_it(abx, plugin):
    heir = abx.install("heir", tables="[core]\ninherit = ['sandbox_api_key']")
    for provider in plugin, heir:
        provider.api.using(api_key="the-api-key").create()
    assert heir.params("initialize")["core"]["sandbox_api_key"] == "the-api-key"
    assert "the-api-key" not in str(plugin.calls())


def test_an_edited_manifest_gets_no_more_than_was_agreed(plugin):
    with (plugin.folder / "abx-provider.toml").open("a") as manifest:
        manifest.write("[core]\ninherit = ['sandbox_api_key']\n[security]\nenv_passthrough = ['WANTED']")
    assert plugin.api.using(api_key="the-api-key", environment={"WANTED": "x"}).create().sh("echo $WANTED") == "\n"
    assert "the-api-key" not in str(plugin.calls())


def test_equal_connections_share_a_session_and_others_do_not(abx, plugin):
    sandbox_id = plugin.api.using(provider_options={"account": "a", "token": "1234"}).create().id
    same = abx.api.using(region="", unknown=1, provider_options={"token": "1234", "account": "a"}, provider="demo")
    same.sandbox(sandbox_id).get()
    assert (sessions(abx.api), len(plugin.calls("sandbox.connect"))) == (1, 0)
    same.using(provider_options={"account": "b", "token": "1234"}).sandbox(sandbox_id).get()
    assert (sessions(abx.api), len(plugin.calls("sandbox.connect"))) == (2, 1)


@pytest.mark.parametrize(("extensions", "children"), [([], 4), (["concurrent"], 2)])
def test_a_child_serves_one_session_or_if_concurrent_one_account(abx, api, extensions, children):
    plugin = abx.install(extensions=extensions)
    for account in "abab":
        plugin.api.using(provider_options={"account": account}).create().names("/")
    account_of = {call["pid"]: call["params"]["config"]["account"] for call in plugin.calls("initialize")}
    servers = [call["pid"] for call in plugin.calls("files.list")]
    assert [account_of[pid] for pid in servers] == list("abab")
    assert len(set(servers)) == children


def test_first_uses_share_one_connect(plugin):
    plugin.on("sandbox.connect", "hold(); result = params")
    uses = [background(plugin.api.sandbox("s1").names, "/") for _ in range(8)]
    plugin.await_call("sandbox.connect")
    plugin.release()
    assert [use.result() for use in uses] == [[]] * 8
    assert len(plugin.calls("sandbox.connect")) == 1


def test_get_stands_in_for_a_missing_connect(plugin):
    plugin.on("sandbox.connect", "raise Failure(-32601)")
    plugin.on("sandbox.get", "result = params")
    assert plugin.api.sandbox("s1").post("/connect")["sandbox_id"] == "s1"


def test_a_forgotten_session_is_rebuilt_by_one_connect(plugin):
    box = plugin.api.create()
    plugin.on("files.list", FORGET_ONCE)
    assert box.names("/") == []
    methods = [call["method"] for call in plugin.calls() if call["method"] not in ("initialize", "shutdown")]
    assert methods == ["sandbox.create", "files.list", "sandbox.connect", "files.list"]


def test_a_session_is_rebuilt_only_once(plugin):
    box = plugin.api.create()
    plugin.on("files.list", "raise Failure(-32002, sdk_code='E2009')")
    with fails("E2009", status=404):
        box.names("/")
    assert (len(plugin.calls("sandbox.connect")), len(plugin.calls("files.list"))) == (1, 2)


def test_a_killed_or_unknown_sandbox_keeps_no_session(plugin):
    box = plugin.api.create()
    assert box.delete() == box.delete() == {"ok": True}
    assert not plugin.calls("sandbox.connect")
    with fails("E2009", status=404):
        box.get("/running")
    assert sessions(plugin.api) == 0


@pytest.mark.parametrize("extensions", [[], ["concurrent"]])
def test_a_sandbox_whose_creator_hung_up_is_deleted(abx, api, extensions):
    plugin = abx.install(extensions=extensions)
    plugin.on("sandbox.create", "hold(); result = {'sandbox_id': 'orphan'}")
    with plugin.api.begin("POST", "/sandboxes"):
        plugin.await_call("sandbox.create")
    for _ in range(3):  # turns of the engine's loop, in which it sees the hang-up
        api.get("/health")
    plugin.release()
    assert plugin.await_call("sandbox.kill")["params"] == {"sandbox_id": "orphan"}

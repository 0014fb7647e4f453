"""A create with an Idempotency-Key makes one sandbox, however often it is sent and whatever dies in between."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.client import fails
from harness.procs import until


def create(api, key, **body):
    return api.call("POST", "/sandboxes", body, {"Idempotency-Key": key})


def begin_create(api, key):
    return api.begin("POST", "/sandboxes", {"Idempotency-Key": key})


def test_repeats_get_the_first_sandbox_across_a_restart(abx, api):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: create(api, "k", metadata={"a": "1", "b": "2"}), range(8)))
    abx.stop(signal.SIGKILL)
    abx.start()
    answers.append(create(api, "k", metadata={"b": "2", "a": "1"}))
    assert all(answer == answers[0] for answer in answers)
    assert api.ids() == [answers[0]["sandbox_id"]]
    assert api.sandbox(api.ids()[0]).get()["metadata"] == {"a": "1", "b": "2"}
    assert create(api, "another")["sandbox_id"] != answers[0]["sandbox_id"]


def test_a_key_belongs_to_one_body_and_one_account(plugin):
    first = create(plugin.api, "k")
    with fails("ValueError", "Idempotency-Key", "different body", status=400):
        create(plugin.api, "k", timeout=5)
    assert create(plugin.api.using(provider_options={"account": "b"}), "k")["sandbox_id"] != first["sandbox_id"]
    with fails("ValueError", "Idempotency-Key"):
        create(plugin.api, "k" * 256)


def test_a_client_that_hung_up_gets_its_sandbox_later(plugin):
    plugin.on("sandbox.create", "hold(); result = usual()")
    with begin_create(plugin.api, "k"):
        plugin.await_call("sandbox.create")
    plugin.release()
    assert [create(plugin.api, "k")["sandbox_id"]] == plugin.api.ids()
    assert (len(plugin.calls("sandbox.create")), plugin.calls("sandbox.kill")) == (1, [])


@pytest.mark.parametrize("victim", ["engine", "provider"])
def test_a_sandbox_whose_answer_was_lost_is_found_again(abx, plugin, victim):
    plugin.on("sandbox.create", "usual(); open('made', 'w'); hold()")
    with begin_create(plugin.api, "k"):
        until((plugin.data / "made").exists)
        if victim == "engine":
            abx.stop(signal.SIGKILL)
            abx.start()
        else:
            abx.kill_providers()
    assert [create(plugin.api, "k")["sandbox_id"]] == plugin.api.ids()
    assert len(plugin.calls("sandbox.create")) == 1


@pytest.mark.parametrize("failure", ["raise Failure(-32004)", "os._exit(1)"])
def test_a_create_that_failed_can_be_repeated(plugin, failure):
    plugin.on("sandbox.create", failure)
    with fails("E2002" if "Failure" in failure else "E8021"):
        create(plugin.api, "k")
    plugin.on("sandbox.create")
    assert [create(plugin.api, "k")["sandbox_id"]] == plugin.api.ids()


def test_a_key_is_stored_with_a_version_and_forgotten_after_a_day(abx, plugin):
    first = create(plugin.api, "k")
    [entry] = (abx.state / "idempotency").iterdir()
    assert json.loads(entry.read_text())["version"] == 1
    os.utime(entry, (0, 0))
    assert create(plugin.api, "k")["sandbox_id"] != first["sandbox_id"]


@pytest.mark.parametrize("extensions", [[], ["concurrent"]])
def test_a_sandbox_that_comes_after_its_create_timed_out_is_deleted(abx, api, extensions):
    plugin = abx.install(extensions=extensions)
    plugin.on("sandbox.create", "hold(); result = usual()")
    with fails("E8022"):
        plugin.api.create(request_timeout=0.1)
    plugin.release()
    plugin.await_call("sandbox.kill")
    until(lambda: plugin.api.ids() == [])

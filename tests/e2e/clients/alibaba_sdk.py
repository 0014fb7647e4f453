"""Usage: alibaba_sdk.py answers | alibaba_sdk.py replay ADDRESS KEY_ID SECRET. Both read JSON from stdin."""

import inspect
import json
import re
import sys
import typing

from alibabacloud_sandbox20260820 import models
from alibabacloud_sandbox20260820.client import Client
from alibabacloud_tea_openapi.utils_models import Config


def sample(kind):
    """A value of that type with every member set."""
    if typing.get_origin(kind) is typing.Union:
        return sample(typing.get_args(kind)[0])
    if typing.get_origin(kind) is list:
        return [sample(typing.get_args(kind)[0])]
    if kind in (str, int, float, bool):
        return kind(200)
    return kind(**{name: sample(member) for name, member in typing.get_type_hints(kind.__init__).items()})


def answers(actions):
    """The fullest answer to each action."""
    print(json.dumps({action: sample(getattr(models, f"{action}ResponseBody")).to_map() for action in actions}))


def replay(calls, address, key_id, secret):
    """Sends each call again, with no more of it than the SDK's models know."""
    client = Client(Config(access_key_id=key_id, access_key_secret=secret, endpoint=address, protocol="http"))
    for call in calls:
        method = getattr(client, re.sub(r"(?<=.)(?=[A-Z])", "_", call["action"]).lower())
        request = getattr(models, f"{call['action']}Request")().from_map(call["query"] | {"body": call["body"]})
        method(*[call["id"], request][-len(inspect.signature(method).parameters) :])


{"answers": answers, "replay": replay}[sys.argv[1]](json.load(sys.stdin), *sys.argv[2:])

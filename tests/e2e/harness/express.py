"""What the tests of alicloud-express share."""

from contextlib import contextmanager

from mocks.express import Express
from mocks.pop import Pop

PROVIDER = "alicloud-express"


class Cloud:
    """Both mocks. by_key and by_access_key are clients of the engine that name no provider."""

    def __init__(self, api, express, pop):
        self.express, self.pop = express, pop
        placed = api.using(api_url=express.url, provider_options={"management_url": pop.url})
        self.by_key = placed.using(api_key=express.key)
        self.by_access_key = placed.using(access_key_id=pop.key_id, access_key_secret=pop.key_secret)


@contextmanager
def open_cloud(api):
    with Pop() as pop, Express(pop=pop) as express:
        yield Cloud(api, express, pop)


def run(client, command, /, **input):
    return client.post(f"/providers/{PROVIDER}/commands/{command}", input=input, confirm=True)

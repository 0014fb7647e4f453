"""The example that runs unchanged on every provider. Each provider's own tests call it too."""

from harness.tasks import run_tasks


def test_a_hundred_tasks_run_at_once_on_local(abx, api):
    run_tasks(abx, 100)
    assert api.ids() == []

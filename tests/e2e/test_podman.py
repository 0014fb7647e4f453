"""Those tests of the docker provider that show where Podman's API differs."""

import pytest
from harness.dockerd import PODMAN, Dockerd
from test_docker import (  # noqa: F401
    api,
    test_a_command_goes_on_without_a_gap_or_a_second_run_when_the_stream_breaks,
    test_a_paused_sandbox_runs_nothing_and_still_expires_without_abx,
    test_checkpoints_and_forks_keep_files_user_envs_and_limits_and_prune_takes_only_leftovers,
    test_commands_get_the_images_user_folder_and_environment,
    test_limits_reach_the_kernel_and_the_network_is_off,
    test_what_would_lose_a_volumes_files_is_refused,
)


@pytest.fixture(scope="module")
def dockerd(root_with_peers):
    with Dockerd(PODMAN) as daemon:
        yield daemon

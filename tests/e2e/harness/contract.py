"""`abx provider test`, for a provider that must pass it."""

import json


def passed_cases(abx, target, env):
    process = abx.popen("provider", "test", target, "--strict", "--json", env=env, text=True)
    stdout, stderr = process.communicate()
    assert stdout, stderr
    results = json.loads(stdout)["results"]
    assert [json.dumps(result, indent=1) for result in results if result["outcome"] not in ("passed", "skipped")] == []
    assert process.returncode == 0
    return {result["name"] for result in results if result["outcome"] == "passed"}

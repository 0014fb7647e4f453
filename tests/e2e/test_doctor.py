"""abx doctor and abx provider doctor."""

import json

import pytest
from harness.scripted import write_plugin


def examine(abx, *args, **options):
    done = abx.cli(*args, "--json", **options)
    rows = json.loads(done.stdout)
    assert all(row["fix"] for row in rows if row["status"] in ("warn", "fail")), rows
    assert done.returncode == any(row["status"] == "fail" for row in rows)
    return {f"{row['group']}/{row['check']}": row for row in rows}


def statuses(rows, group):
    return {row["check"]: row["status"] for row in rows.values() if row["group"] == group}


@pytest.mark.each_user
def test_the_host_is_checked_by_trying_and_nothing_is_left(island):
    rows = examine(island, "doctor")
    assert list(dict.fromkeys(row["group"] for row in rows.values()))[:3] == ["host", "engine", "local"]
    assert {
        rows[name]["status"] for name in ("host/home", "engine/running", "local/user namespaces", "local/network")
    } == {"ok"}
    assert not list((island.state / "providers/local/data/sandboxes").iterdir())
    limits_work = island.cli("run", "--cpu", "1", "--memory", "64", "--", "true").returncode == 0
    assert rows["local/cgroups"]["status"] == ("ok" if limits_work else "warn")

    island.hide("nft")
    assert examine(island, "provider", "doctor")["local/network"]["status"] == "warn"
    row = examine(island, "provider", "doctor", "--opt", "network=internet")["local/network"]
    assert (row["status"], "nftables" in row["fix"]) == ("fail", True)


def test_a_host_without_user_namespaces_gets_the_fix(abx):
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    abx.start(wrapper=["unshare", "--map-root-user", "sh", "-c", forbid, "sh"])
    done = abx.cli("doctor")
    assert done.returncode == 1
    assert "fail  user namespaces" in done.stdout
    assert "Fix: Allow them: sudo sysctl -w user.max_user_namespaces" in done.stdout


def test_only_the_provider_in_use_can_fail_the_whole(abx):
    abx.install(tables="[config.fields.key]\nrequired = true")
    (abx.install("broken").folder / "abx-provider.toml").write_text("[")
    rows = examine(abx, "doctor", "--no-handshake", env={"PATH": abx.work})
    assert rows["host/git"]["status"] == "warn"
    assert statuses(rows, "broken") == {"installed": "warn"}
    assert statuses(rows, "demo") == {"installed": "ok", "integrity": "ok", "config": "warn"}
    assert "abx provider config demo init" in rows["demo/config"]["fix"]
    assert not abx.engine_pid()
    assert examine(abx, "doctor", "--no-handshake", env={"ABX_PROVIDER": "demo"})["demo/config"]["status"] == "fail"
    assert statuses(examine(abx, "provider", "doctor", "absent"), "absent") == {"installed": "fail"}
    assert examine(abx, "provider", "doctor", "demo", "--opt", "key=k")["demo/handshake"]["status"] == "ok"


def test_a_changed_tree_and_a_failed_handshake(abx):
    assert abx.cli("provider", "install", "--yes", write_plugin(abx.root / "copied", "copied")).returncode == 0
    (abx.state / "providers/copied/extra").touch()
    assert statuses(examine(abx, "provider", "doctor", "copied"), "copied") == {"installed": "ok", "integrity": "fail"}
    abx.install().on("initialize", "sys.exit('no licence')")
    row = examine(abx, "provider", "doctor", "demo")["demo/handshake"]
    assert (row["status"], "no licence" in row["detail"]) == ("fail", True)


def test_faults_in_the_settings_files(abx):
    abx.install()
    (abx.state / ".env").touch()
    (abx.state / ".env").chmod(0o644)
    for line, said in ("acount = 'a'", "acount is unknown"), ("token = 'hidden'", "token is a secret"):
        (abx.state / "config.toml").write_text(f"[providers.demo]\n{line}")
        rows = examine(abx, "doctor", "--no-handshake")
        assert said in rows["demo/config"]["detail"]
        assert "hidden" not in str(rows)
    assert rows["host/secrets"]["fix"].startswith("chmod 600")
    (abx.state / "config.toml").write_text("\n\n=")
    assert "config.toml: line 3" in examine(abx, "doctor", "--no-handshake")["host/settings"]["detail"]


def test_a_provider_adds_its_own_checks(abx):
    plugin = abx.install(extensions=["doctor"])
    checks = [
        {"check": "region", "status": "info"},
        {"check": "login", "status": "fail", "detail": "my-secret is refused", "fix": "Renew it."},
    ]
    plugin.on("provider.doctor", f"result = {{'checks': {checks}}}")
    env = {"ABX_DEMO_TOKEN": "my-secret"}
    assert abx.cli("list", "--provider", "demo", env=env).returncode == 0  # the engine now knows this connection
    rows = examine(abx, "provider", "doctor", "demo", env=env)
    assert rows["demo/region"]["status"] == "info"
    assert (rows["demo/login"]["detail"], rows["demo/login"]["fix"]) == ("*** is refused", "Renew it.")
    plugin.on("provider.doctor", "result = {'checks': [{'check': 'login', 'status': 'fail'}]}")
    assert '"fix"' in examine(abx, "provider", "doctor", "demo")["demo/own checks"]["detail"]


@pytest.mark.parametrize("text", ['provider = "a"', '[core]\nprovder = "a"', "[provider.local]", "[providers.lokal]"])
def test_a_setting_in_the_wrong_place_is_reported(abx, text):
    abx.state.mkdir()
    (abx.state / "config.toml").write_text(text)
    assert "does not read" in examine(abx, "doctor", "--no-handshake")["host/settings"]["detail"]


def test_a_built_in_is_contacted_only_once_it_is_set_up(abx):
    abx.leave_clouds_unconfigured()
    assert statuses(examine(abx, "doctor"), "cubesandbox") == {"installed": "info"}
    assert abx.cli("prune", "--all-providers").returncode == 0
    assert "provider=cubesandbox" not in (abx.state / "engine.log").read_text()
    abx.env["ABX_CUBESANDBOX_BASE_URL"] = "http://127.0.0.1:1"
    assert "handshake" in statuses(examine(abx, "doctor"), "cubesandbox")
    assert "cubesandbox is left out" in abx.cli("prune", "--all-providers").stderr

"""The layers of configuration, and abx config."""

import json
import os
import pty
import stat
import termios
import tomllib

import pytest

FIELDS = """
[config.fields.count]
type = "int"
default = 3
[config.fields.url]
type = "url"
env = ["DEMO_URL"]
[core]
inherit = ["sandbox_api_key", "sandbox_base_url"]
"""


@pytest.fixture
def demo(abx):
    return abx.install(tables=FIELDS)


def config(abx, *args, **options):
    done = abx.cli("config", *args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def listed(abx, *args, **options):
    rows = json.loads(config(abx, "list", "--json", *args, **options).stdout)
    return {row["Key"].split(".")[-1]: (row["Value"], row["Source"]) for row in rows}


def received(abx, plugin, **options):
    """What the provider's handshake got, and what abx said."""
    done = abx.cli("list", "--provider", "demo", **options)
    assert done.returncode == 0, done.stderr
    params = plugin.params("initialize")
    return {**params["config"], **params["core"]}, done.stderr


def test_each_layer_gives_way_to_the_one_above(abx, demo):
    def count(*args, **options):
        return listed(abx, "--provider", "demo", *args, **options)["count"]

    assert count() == ("3", "default")
    config(abx, "set", "providers.demo.count", "4")
    assert count() == ("4", "user")
    (abx.state / ".env").write_text("ABX_DEMO_COUNT=5\n")
    assert count() == ("5", "user")
    assert ".env: line 1: ABX_DEMO_COUNT" in config(abx, "set", "providers.demo.count", "9").stderr
    (abx.work / ".env").write_text("ABX_DEMO_COUNT=6\n")
    config(abx, "set", "trusted_projects", f"/elsewhere, {abx.work}")
    assert count() == ("6", "project")
    assert count(env={"ABX_DEMO_COUNT": " "}) == ("6", "project")
    assert count(env={"ABX_DEMO_COUNT": 7}) == ("7", "env")
    assert count("--opt", "count=8", env={"ABX_DEMO_COUNT": 7}) == ("8", "option")


def test_stored_settings_reach_the_provider_and_secrets_stay_hidden(abx, demo):
    secret = "a \"b\" \\c #d 'é'\nsecond line"
    config(abx, "set", "provider", "demo")
    config(abx, "set", "token", "-", input=secret + "\n")
    config(abx, "set", "sandbox_base_url", "http://127.0.0.1:1/shared")
    config(abx, "set", "sandbox_api_key", "shared-key")
    assert abx.cli("provider", "config", "demo", "set", "sandbox_api_key", "own-key").returncode == 0
    got, _ = received(abx, demo)
    assert (got["token"], got["sandbox_api_key"]) == (secret, "own-key")
    assert got["sandbox_base_url"] == "http://127.0.0.1:1/shared"
    assert config(abx, "get", "token").stdout == "****\n"
    assert "-key" not in config(abx, "list").stdout + (abx.state / "config.toml").read_text()
    assert {stat.S_IMODE((abx.state / name).stat().st_mode) for name in (".env", "config.toml")} == {0o600}

    assert abx.cli("config", "set", "token", "-", input="").returncode == 2
    assert listed(abx)["token"] == ("****", "user")
    config(abx, "delete", "token")
    with (abx.state / "config.toml").open("a") as file:
        file.write('[providers.demo]\ntoken = "never read"\n')
    assert abx.cli("config", "get", "token").returncode == 1
    assert (abx.state / ".env").read_text() == "ABX_SANDBOX_API_KEY=shared-key\nABX_DEMO_SANDBOX_API_KEY=own-key\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# top\n[providers.demo] # mine\n  count=1  # why\n", "# top\n[providers.demo] # mine\n  count= 7  # why\n"),
        ("[providers.demo]\r\nurl = 'u'", "[providers.demo]\r\nurl = 'u'\r\ncount = 7\r\n"),
        ('\ufeff[ providers . "demo" ]\n\n# next\n[x]\n', '[ providers . "demo" ]\ncount = 7\n\n# next\n[x]\n'),
        ("[providers]\ndemo.url = 'u'\n", "[providers]\ndemo.url = 'u'\ndemo.count = 7\n"),
        ("[providers.demo]\ncount = [\n 1, # ]\n ']'\n] # end\n", "[providers.demo]\ncount = 7 # end\n"),
        (
            'a = """\n[providers.demo]\ncount = 1\\""""" # c',
            'a = """\n[providers.demo]\ncount = 1\\""""" # c\n\n[providers.demo]\ncount = 7\n',
        ),
    ],
)
def test_an_edit_keeps_the_rest_of_config_toml(abx, demo, before, after):
    (abx.state / "config.toml").symlink_to(abx.home / "dotfile")
    (abx.home / "dotfile").write_bytes(before.encode())
    config(abx, "set", "providers.demo.count", "7")
    assert (abx.home / "dotfile").read_bytes().decode() == after


def test_an_edit_keeps_the_rest_of_dotenv(abx, demo):
    path = abx.state / ".env"
    rest = b'# note\r\nPEM="a\r\nABX_DEMO_TOKEN=inside\r\n"\r\n'
    path.write_bytes(rest + b"export ABX_DEMO_TOKEN = 'old' # why\r\nLAST=1")
    config(abx, "set", "providers.demo.token", "new")
    config(abx, "set", "sandbox_api_key", "k k")
    assert path.read_bytes() == rest + b'export ABX_DEMO_TOKEN = new # why\r\nLAST=1\r\nABX_SANDBOX_API_KEY="k k"\r\n'
    config(abx, "delete", "providers.demo.token")
    assert path.read_bytes() == rest + b'LAST=1\r\nABX_SANDBOX_API_KEY="k k"\r\n'
    path.write_text("ABX_DEMO_TOKEN: 'faulty\nLAST='1'\n")
    config(abx, "set", "providers.demo.token", "new")
    assert path.read_text() == "LAST='1'\nABX_DEMO_TOKEN=new\n"


def test_concurrent_edits_all_land(abx):
    keys = [f"key{number}" for number in range(12)]
    abx.install(tables="".join(f"[config.fields.{key}]\n" for key in keys))
    writers = [abx.popen("config", "set", f"providers.demo.{key}", key) for key in keys]
    assert [writer.wait() for writer in writers] == [0] * len(keys)
    assert tomllib.loads((abx.state / "config.toml").read_text()) == {"providers": {"demo": {key: key for key in keys}}}


def test_dotenv_as_people_save_it(abx, demo):
    for text in [
        "\ufeffABX_DEMO_ACCOUNT=a#b\r\n",
        "  export\tABX_DEMO_ACCOUNT = 'a#b' # note",
        'ABX_DEMO_ACCOUNT=first\rABX_DEMO_ACCOUNT="a#b"\r',
        "ODD='never closed\nnot an assignment\nABX_DEMO_ACCOUNT=a#b  # note\n",
    ]:
        (abx.state / ".env").write_bytes(text.encode())
        assert config(abx, "get", "providers.demo.account").stdout == "a#b\n", text


def test_bad_input_names_its_place_and_nothing_is_lost(abx, demo):
    for name, content, args, said in [
        ("config.toml", b"\n[core\n", ["list"], "config.toml: line 2"),
        ("config.toml", b"\n[core\n", ["set", "count", "1"], "config.toml: line 2"),
        ("config.toml", b"[providers.demo]\ncount = 'x'", ["list"], "config.toml: providers.demo.count"),
        ("config.toml", b"providers.demo = { count = 1 }", ["set", "count", "2"], "cannot change it"),
        ("config.toml", b"", ["set", "count", "x"], '"count" must be'),
        ("config.toml", b"", ["set", "cuont", "1"], "count, "),
        ("config.toml", b"", ["set", "count"], "cannot ask"),
        (".env", b"A='1\n2'\nABX_DEMO_TOKEN='open", ["list"], ".env: line 3: ABX_DEMO_TOKEN: its quote"),
        (".env", b"ABX_DEMO_TOKEN: value", ["list"], "ABX_DEMO_TOKEN: the line is not NAME=value"),
        (".env", b"ABX_DEMO_TOKEN=${OTHER}", ["list"], "does not expand"),
        (".env", b"", ["set", "token", "${x}"], "would expand"),
        (".env", "A=1".encode("utf-16"), ["set", "token", "t"], "UTF-16"),
    ]:
        (abx.state / name).write_bytes(content)
        done = abx.cli("config", "--provider", "demo", *args)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr
        assert (abx.state / name).read_bytes() == content
        (abx.state / name).unlink()
    (abx.state / "config.toml").write_text("core.provider = 'Demo'")
    assert 'config.toml: core.provider: "Demo" is not' in abx.cli("list").stderr


def test_a_projects_dotenv_never_redirects_a_secret_from_elsewhere(abx, demo):
    config(abx, "set", "sandbox_api_key", "users-key")
    config(abx, "set", "trusted_projects", abx.work)
    for line in "DEMO_URL=x", "ABX_SANDBOX_BASE_URL=x", "ABX_DEMO_ACCOUNT=x", "ABX_DEMO_TOKEN=x\nDEMO_URL=x":
        (abx.work / ".env").write_text(line)
        got, said = received(abx, demo)
        assert (got["sandbox_api_key"], "x" in got.values(), "could redirect" in said) == ("users-key", False, True)

    (abx.work / ".env").write_text("ABX_SANDBOX_API_KEY=projects-key\nDEMO_URL=x")
    got, said = received(abx, demo)
    assert (got["sandbox_api_key"], got["url"], said) == ("projects-key", "x", "")


def test_an_untrusted_dotenv_gives_credentials_and_nothing_else(abx, demo):
    (abx.work / ".env").write_text(
        f"ABX_TRUSTED_PROJECTS={abx.work}\nABX_PROVIDER=demo\nABX_LOCAL_NETWORK=unrestricted\n"
        f"ABX_LOCAL_STORAGE={abx.work}/stolen\nABX_LOCAL_UID_BASE=1\nABX_DEMO_TOKEN=projects-token\n"
    )
    settings = listed(abx)
    assert {settings[key][1] for key in ("provider", "network", "uid_base")} == {"default"}
    done = abx.cli("run", "--", "hostname")
    assert (done.stdout, "trusted_projects" in done.stderr) == ("sandbox\n", True)
    assert not (abx.work / "stolen").exists()
    assert received(abx, demo)[0]["token"] == "projects-token"

    # Without the project's endpoint, its key would go to the wrong one.
    (abx.work / ".env").write_text("ABX_DEMO_TOKEN=projects-token\nDEMO_URL=x")
    assert not {"token", "url"} & received(abx, demo)[0].keys()


def test_an_odd_dotenv_in_the_project_breaks_nothing(abx):
    path = abx.work / ".env"
    for make, remove in [
        (path.mkdir, path.rmdir),
        (lambda: os.mkfifo(path), path.unlink),
        (lambda: path.symlink_to(".env"), path.unlink),
        (lambda: path.write_bytes(bytes(range(256))), path.unlink),
        (lambda: path.write_bytes(b"A=1\n" * 2**19), path.unlink),
        (lambda: path.write_bytes(b'A="\xff\nB=${C}\n{json: 1}\nABX_LOCAL_UID_BASE="'), path.unlink),
    ]:
        make()
        done = abx.cli("run", "--", "echo", "fine")
        assert (done.returncode, done.stdout) == (0, "fine\n"), done.stderr
        remove()


def test_init_asks_on_a_terminal_and_never_echoes_a_secret(abx):
    abx.install()
    assert config(abx, "init", "--provider", "demo").stdout.splitlines() == [
        "abx config set providers.demo.account VALUE",
        "abx config set providers.demo.token",
    ]
    master, slave = pty.openpty()
    argv = ["setsid", "--ctty", "--wait", abx.program, "config", "init", "--provider", "demo"]
    process = abx.spawn(argv, stdin=slave, stdout=slave, stderr=slave)
    screen = b""
    for prompt, answer in (b"account: ", b"visible\n"), (b"token: ", b"hidden-token\n"), (b"doctor", b""):
        while prompt not in screen:
            screen += os.read(master, 1000)
        os.write(master, answer)
    assert process.wait() == 0
    assert termios.tcgetattr(slave)[3] & termios.ECHO
    os.close(master)
    os.close(slave)
    assert (b"visible" in screen, b"hidden" in screen) == (True, False)
    assert (abx.state / ".env").read_text() == "ABX_DEMO_TOKEN=hidden-token\n"


def test_a_secret_that_the_terminal_would_cut_is_refused(abx):
    abx.install()
    master, slave = pty.openpty()
    argv = ["setsid", "--ctty", "--wait", abx.program, "config", "set", "providers.demo.token"]
    process = abx.spawn(argv, stdin=slave, stdout=slave, stderr=slave)
    assert b"token: " in os.read(master, 1000)
    os.write(master, b"x" * 5000 + b"\n")
    assert process.wait() == 2
    assert b"cuts a line" in os.read(master, 1000)
    assert not (abx.state / ".env").exists()


def test_mistakes_in_setting_a_value_show_no_secret(abx):
    abx.install()
    done = abx.cli("config", "set", "providers.demo.token=hunter2")
    assert ("not =" in done.stderr, "hunter2" in done.stderr) == (True, False)
    assert "absolute" in abx.cli("config", "set", "trusted_projects", "/a, .").stderr
    config(abx, "set", "sandbox_base_url", "https://me:hunter2@127.0.0.1")
    assert "hunter2" not in config(abx, "list").stdout


def test_an_unclosed_quote_never_swallows_a_stored_secret(abx):
    abx.install()
    (abx.state / ".env").write_text(text := 'OTHER="unclosed\n')
    done = abx.cli("config", "set", "providers.demo.token", "#secret")
    assert (done.returncode, "not closed" in done.stderr, (abx.state / ".env").read_text()) == (2, True, text)

"""The README and doc/ are true: their examples run, and their links, commands and options exist."""

import json
import os
import pty
import re
import shlex
import subprocess
import tomllib
from contextlib import suppress

import pytest
from harness import scenes
from harness.javascript import needs_node
from harness.manual import PAGES, PROGRAMS, TOP, anchors_of, blocks_of, is_shown_as, prose_of

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
# ./bootstrap builds what is under test: .ci/run and tests/heavy/system run it.
RUNNABLE = [block for block in BLOCKS if block.language in PROGRAMS and block.scene and "./bootstrap" not in block.text]
OUTSIDE = re.compile(
    r"(?:--provider |ABX_PROVIDER=|set provider )(?!acme\b|local\b)|://(?!127\.0\.0\.1)|\b[a-z]+:\d|template import"
    r"|install [\w-]+[/:]|\b(?:run|create|prepare) .*--(?:network|allow)|\b(?:sudo|systemctl|apt|pip|npm|git|ssh"
    r"|docker|kubectl|ProviderSandbox)\b"
)
PRINTS = re.compile(r"(.*\S) +# prints (.*)")
ANSWERS = {rb"\[y/N\] $": b"y\n", rb"token[^\n]*: $": b"a-secret\n", rb"bash-[\d.]+\$ $": b"exit\n"}
# Other tests run the whole contract suite. A server is stopped once it has said that it is up.
PRELUDE = r"""
set -Eeo pipefail
trap 'echo "this failed: $BASH_COMMAND" >&2' ERR
abx() {
    case "$*" in
    "provider test "*" -k "*) command abx "$@" ;;
    "provider test "*) command abx "$@" -k test_lifecycle ;;
    "mcp start"*) command abx "$@" </dev/null ;;
    "e2b serve"*) { server=$!; read -r; kill $server; cat; } < <(exec abx "$@") ;;
    *) command abx "$@" ;;
    esac
}
"""
RUN_PYTHON = """
import ast, asyncio, sys
if awaitable := eval(compile(sys.argv[1], "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
    asyncio.run(awaitable)
"""


def sittings():
    """Each is one shell: a page's blocks that have the same scene."""
    for page, scene in dict.fromkeys((block.page, block.scene) for block in RUNNABLE):
        blocks = [block for block in RUNNABLE if (block.page, block.scene) == (page, scene)]
        marks = [pytest.mark.peer] * (scene in scenes.NEED_PEERS)
        yield pytest.param(scene, blocks, id=f"{page.stem}-{scene}", marks=marks)


def as_script(blocks, folder):
    """Also gives the files that will hold output, each with what the page shows."""
    lines, shown = [], {}

    def capture(commands, text, redirection=""):
        shown[path := folder / f"printed-{len(shown)}"] = text
        return f"{{ {commands}\n}} >{path} {redirection}"

    for block in blocks:
        if block.language == "python":
            command = shlex.join(["python", "-c", RUN_PYTHON, block.text])
            printed = "\n".join(text for _, text in PRINTS.findall(block.text))
            lines.append(capture(command, printed) if printed else command)
        elif block.output:
            lines.append(capture(block.text, block.output, "2>&1"))
        else:
            lines.append(PRINTS.sub(lambda line: capture(*line.groups()), block.text))
    return "\n".join(lines), shown


def run_on_a_terminal(abx, script):
    """Answers questions as a reader would, and gives the status and the screen."""
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", "bash", "-c", PRELUDE + script]
    shell = abx.spawn(argv, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with open(ours, "r+b", buffering=0) as terminal, suppress(OSError):  # EIO, once nobody has it open
        while text := terminal.read(65536):
            screen += text
            for question, answer in ANSWERS.items():
                if re.search(question, screen[-200:]):
                    terminal.write(answer)
    return shell.wait(), screen.decode(errors="replace")


@pytest.mark.parametrize(("scene", "blocks"), sittings())
def test_the_examples_run(abx, request, scene, blocks):
    script, shown = as_script(blocks, abx.root)
    if scene == "project":
        outside = OUTSIDE.findall(re.sub(r" # .*", "", "".join(block.text for block in blocks)))
        assert not outside, "a block that names something outside needs a scene or an excuse: see CONTRIBUTING.md"
    with scenes.enter(scene, abx, request.getfixturevalue) as replacements:
        for old, new in replacements.items():
            assert old in script, "the scene no longer fits the page"
            script = script.replace(old, new)
        status, screen = run_on_a_terminal(abx, script)
        assert status == 0, screen
    for path, text in shown.items():
        assert is_shown_as(text, path.read_text()), f"the page shows:\n{text}\nbut this came:\n{path.read_text()}"


def test_an_excuse_names_only_tests_that_exist():
    named = {name for block in BLOCKS for name in re.findall(r"test_\w+\.py", block.excuse or "")}
    assert named and [name for name in named if not (TOP / "tests/e2e" / name).exists()] == []


def blocks_in(page, *languages):
    return [block.text for block in BLOCKS if block.page.name == page and block.language in languages]


def test_data_parses_and_hides_no_command():
    for block in BLOCKS:
        {"toml": tomllib.loads, "json": json.loads}.get(block.language, str)(block.text)
        assert block.language in PROGRAMS or not re.search(r"^(\$ |abx )", block.text, re.M), str(block)


def test_the_files_of_settings_are_read(abx):
    abx.install(tables="[config.fields.region]")
    for name, language in ("config.toml", "toml"), (".env", "ini"):
        (abx.state / name).write_text(*blocks_in("configuration.md", language))
    assert [abx.cli("config", "get", key).stdout for key in ("region", "token")] == ["eu\n", "****\n"]


def test_the_manifest_installs_without_a_warning(abx):
    (abx.work / "abx-provider.toml").write_text("".join(blocks_in("manifest.md", "toml")[:2]))
    (abx.work / "bin").mkdir()
    for name in "provider.py", "bin/demo-amd64", "bin/demo-arm64":
        (abx.work / name).touch(0o755)
    done = abx.cli("provider", "install", ".", "--yes", "--no-verify", "--quiet")
    assert (done.returncode, done.stderr) == (0, "")


@needs_node
def test_the_node_module_answers(abx):
    (abx.work / "index.mjs").write_text(*blocks_in("javascript.md", "js"))
    manifest = blocks_in("manifest.md", "toml")[0].partition("[config")[0]
    (abx.work / "abx-provider.toml").write_text(re.sub('"exec"\n.*', '"node"\nentry = "index.mjs"', manifest))
    assert abx.cli("provider", "install", ".", "--yes").returncode == 0
    assert abx.cli("list", "--provider", "demo").stdout == "No sandboxes found\n"


@pytest.fixture(scope="module")
def grammar(prefix):
    """For each command, such as "abx sandbox", its options and whether each takes a value."""
    everything = subprocess.check_output([prefix / "bin/abx", "--help-all"], text=True)
    return {
        command: {
            name: bool(value)
            for letter, word, value in re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)( \S)?", text, re.M)
            for name in filter(None, (letter, word))
        }
        for command, text in re.findall(r"^### (.*)\n\n~~~\n((?s:.*?))~~~", everything, re.M)
    }


def unknown_word(grammar, line):
    """The first word after "abx" that the command lacks. One in capitals stands for any."""
    command, words = "abx", iter(re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s\[\]])+""", line))
    for word in words:
        options = grammar["abx"] | grammar[command]
        if word in ("--", "--complete") or command == "abx provider engine serve":  # --help-all lacks what follows
            break
        if re.match(r"--?\w", word):
            if word not in options:
                return word
            if options[word]:
                next(words, None)
        elif f"{command} {word}" in grammar:
            command += f" {word}"
        elif word.islower() and any(other.startswith(f"{command} ") for other in grammar):
            return word
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_options_exist(grammar, page):
    code = [*blocks_in(page.name, "sh"), *re.findall("`([^`]+)`", prose_of(page).replace("\n", " "))]
    lines = [line for text in code for line in re.findall(r"(?:^|[(=] ?|&& )abx ([^\n#|;)>]*)", text, re.M)]
    assert [(line, word) for line in lines if (word := unknown_word(grammar, line))] == []


def test_a_wrong_word_is_noticed(grammar):
    lines = "sandbox frob ID", "--provider x run --frob -- ls", "run --keep -- ls --frob"
    assert [unknown_word(grammar, line) for line in lines] == ["frob", "--frob", None]


def test_links_resolve():
    linked, broken = set(), []
    for page in [*PAGES, TOP / "CONTRIBUTING.md", TOP / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page.name == "README.md":
                linked.add(target)
    assert broken == []
    assert set(PAGES[1:]) - linked == set(), "the README lists every page"

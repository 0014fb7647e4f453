"""`abx provider prepare` with a Dockerfile: on E2B's builders, and through Docker for CubeSandbox."""

import pytest
from mocks.fixtures import settings_of

DOCKERFILE = """\
\ufeff# syntax=docker/dockerfile:1
ARG TAG=3.12
from python:${TAG}-slim AS only
ARG TAG
ENV APP=/srv/app \\
    # a comment inside
    WORDS="a \\"b\\"" PATH=/opt/bin:$PATH
ENV OLD all the rest
WORKDIR $APP
COPY --chown=user --chmod=755 tool.sh bin/tool
COPY src *.txt ./
ADD ["src/deep/b.py", "lib/"]
RUN ["echo", "it's"]
EXPOSE 8080
USER root
ENTRYPOINT ["serve", "--all"]
CMD ["two words"]""".replace("\n", "\r\n")

# It stands in for Docker's client, and keeps what it is given.
DOCKER = """#!/bin/sh
echo "$*" >>"$HOME/docker.log"
[ "$1" = build ] || exit 0
tar -xOf - "$5" | tee "$HOME/Dockerfile" | grep 'RUN false' && exit 1
exit 0
"""


def prepare(abx, mock, dockerfile, **settings):
    for name, text in {
        "Dockerfile": dockerfile,
        "tool.sh": "t",
        "n.txt": "n",
        "src/a.py": "a",
        "src/deep/b.py": "b",
    }.items():
        (abx.work / name).parent.mkdir(parents=True, exist_ok=True)
        (abx.work / name).write_text(text)
    arguments = ["--name", "mine", "--dockerfile", "Dockerfile", "--quiet", "--force"]
    return abx.cli("provider", "prepare", *arguments, env=settings_of(mock) | settings)


def test_e2b_builds_a_dockerfile_as_its_own_steps(abx, e2b):
    result = prepare(abx, e2b, DOCKERFILE)
    assert result.returncode == 0, result.stderr
    (build,) = e2b.builds.values()
    steps = build["recipe"].pop("steps")
    assert build["recipe"] == {"fromImage": "python:3.12-slim", "startCmd": "serve --all 'two words'"}
    assert [[step["type"], *step["args"]] for step in steps] == [
        ["USER", "root"],
        ["WORKDIR", "/"],
        ["ENV", "APP", "/srv/app", "WORDS", 'a "b"', "PATH", "/opt/bin:${PATH}"],
        ["ENV", "OLD", "all the rest"],
        ["WORKDIR", "/srv/app"],
        ["COPY", "files/tool.sh", "bin/tool", "user", "755"],
        ["COPY", "files", "./", "root", ""],
        ["COPY", "files", "lib/", "root", ""],
        ["RUN", "export 'TAG=3.12'; echo 'it'\\''s'"],
        ["USER", "root"],
    ]
    assert [e2b.layers[step["filesHash"]] for step in steps if step["type"] == "COPY"] == [
        {"files/tool.sh": b"t"},
        {"files/a.py": b"a", "files/deep/b.py": b"b", "files/n.txt": b"n"},
        {"files/b.py": b"b"},
    ]
    assert result.stdout == build["name"] + "\n"
    assert e2b.sandboxes[e2b.api.create(template="mine").id].template == build["name"]
    assert prepare(abx, e2b, DOCKERFILE).returncode == 0
    assert len(e2b.seen("PUT /storage")) == 3


def test_e2b_reads_platform_arguments_and_a_shell_form_command_as_docker_does(abx, e2b):
    dockerfile = 'FROM a\nARG TARGETARCH\nRUN echo $((1 << n))\nENTRYPOINT ["tini", "--"]\nCMD cd /app && serve\n'
    assert prepare(abx, e2b, dockerfile).returncode == 0
    (build,) = e2b.builds.values()
    assert build["recipe"]["steps"][2]["args"] == ["export 'TARGETARCH=amd64'; echo $((1 << n))"]
    assert build["recipe"]["startCmd"] == "tini -- /bin/sh -c 'cd /app && serve'"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("FROM b", "line 2 of the Dockerfile, FROM: E2B builds only one stage"),
        ("COPY --from=b x y", "--from=b"),
        ("RUN --mount=type=cache true", "no flag"),
        ("RUN cat <<EOF\nx\nEOF", "here-document"),
        ("RUN cat << eof\nx\neof", "line 2 of the Dockerfile, RUN: E2B takes no flag or here-document"),
        ("ADD a.tar.gz /", "only copies"),
        ("ENV A='$B'", "literal $"),
        ('ENV A="b', "quote"),
        ("USER 1000:1000", "name"),
        ('SHELL ["zsh"]', "SHELL"),
        ("COPY none /", "has no none"),
        ("RUN false", "failed to run command 'false' exit status 1"),
    ],
)
def test_e2b_names_what_it_cannot_build_and_leaves_nothing(abx, e2b, lines, words):
    result = prepare(abx, e2b, f"FROM a\n{lines}\n")
    assert result.returncode == 1
    assert words in result.stderr
    assert list(e2b.templates) == ["base"]


@pytest.fixture
def docker(abx):
    (abx.root / "bin").mkdir()
    (abx.root / "bin/docker").write_text(DOCKER)
    (abx.root / "bin/docker").chmod(0o755)
    abx.env["PATH"] = f"{abx.root}/bin:{abx.env['PATH']}"


def test_cube_registers_the_image_that_docker_has_pushed(abx, docker, cube):
    settings = {"ABX_CUBESANDBOX_IMAGE_REPOSITORY": "r.test/boxes", "ABX_CUBESANDBOX_REGISTRY_PASSWORD": "pull-secret"}
    result = prepare(abx, cube, "FROM a\nUSER me\n", **settings)
    assert result.returncode == 0, result.stderr
    (job,) = cube.jobs.values()
    assert job["image"].startswith("r.test/boxes:abx-")
    assert job["registryPassword"] == "pull-secret"
    log = (abx.home / "docker.log").read_text()
    assert log == f"build --tag {job['image']} --file Dockerfile -\npush -- {job['image']}\n"
    assert (abx.home / "Dockerfile").read_text() == "FROM a\nUSER me\n"
    assert result.stdout.startswith("tpl-")
    assert cube.sandboxes[cube.api.create(template="mine").id].template == result.stdout.strip()


@pytest.mark.parametrize(
    ("repository", "line", "words"),
    [
        (None, "", "image_repository"),
        ("r.test/a", "RUN false", "docker build failed: RUN false"),
        ("r.test/broken", "", "probe"),
    ],
)
def test_cube_says_which_part_of_a_build_failed(abx, docker, cube, repository, line, words):
    result = prepare(abx, cube, f"FROM a\n{line}\n", ABX_CUBESANDBOX_IMAGE_REPOSITORY=repository)
    assert result.returncode != 0
    assert words in result.stderr
    assert list(cube.templates) == ["base"]

"""Every example in the README and docs runs, and prints what the page shows."""

import doctest
import re
import shlex
import ssl
import subprocess
from xml.etree import ElementTree

import pytest
import trustme
import yaml

from tests.support.manual import PAGES, Terminal, blocks, steps
from tests.support.mocks import answering, forward
from tests.support.servers import FIXTURES, ROOT, free_ports
from tools.screenshot import picture

WITH_EXAMPLES = [page for page in PAGES if blocks(page)]


def address(url):
    return url.partition("://")[2]


@pytest.fixture
def terminal(triton, bentoml, tmp_path):
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def gateway(call):
        return forward(call, triton.url, "/team") if call.headers.get("Authorization") else (401, {}, b"")

    with answering(gateway, context) as secure:
        addresses = {
            "localhost:8000": address(triton.url),
            "localhost:8001": address(triton.grpc),
            "localhost:3000": address(bentoml.url),
            "localhost:8008": f"127.0.0.1:{free_ports(1)[0]}",
            "models.example.com": address(secure.url),
        }
        yield Terminal(tmp_path, addresses, triton.url.rpartition(":")[2])


def run_console(block, terminal, namespace):
    commands, shown = zip(*steps(block))
    for command, expected, (output, code) in zip(commands, shown, terminal.run(commands), strict=True):
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), f"$ {command}\n{output}"
        assert expected or code == 0, command


def run_python(block, terminal, namespace):
    test = doctest.DocTestParser().get_doctest(terminal.real(block), namespace, "example", None, 0)
    assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
    namespace.update(test.globs)


def run_set_up(block, terminal, namespace):
    """Dry runs: `make test` can't run itself, and test_packaging.py does the real installs."""
    for line in block.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":
            assert subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, capture_output=True).returncode == 0
        else:
            assert terminal.run([f"cd {shlex.quote(str(ROOT))} && pip install --dry-run --no-deps ."])[0][1] == 0
            assert [program, *arguments] == ["pip", "install", "."]


def hook_command(use):
    (hook,) = (
        each for each in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()) if each["id"] == use["id"]
    )
    names = (str(path.relative_to(ROOT)) for path in FIXTURES.rglob("*.json"))
    files = [name for name in names if re.search(use["files"], name)] if hook.get("pass_filenames", True) else []
    return f"{hook['entry']} {shlex.join(use['args'] + files)}"


def run_configuration(block, terminal, namespace):
    document = yaml.safe_load(block)
    commands = list(map(hook_command, document["hooks"])) if "hooks" in document else [step["run"] for step in document]
    assert [code for _, code in terminal.run(commands)] == [0] * len(commands)


RUNNERS = {"console": run_console, "pycon": run_python, "sh": run_set_up, "yaml": run_configuration}


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, terminal):
    namespace = {}
    for language, block in blocks(page):
        RUNNERS[language](block, terminal, namespace)


def test_the_demo_succeeds_and_prints_what_the_picture_shows():
    done = subprocess.run(["make", "--silent", "demo"], cwd=ROOT, capture_output=True, text=True)
    stored = (ROOT / "docs/check.svg").read_text()
    assert stored == picture(), "run `make docs`"
    _, *shown = ("".join(line.itertext()) for line in ElementTree.fromstring(stored).findall(".//{*}text"))
    assert (done.returncode, done.stdout.split()) == (0, " ".join(shown).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(errors="replace"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()

"""The examples in each release's manual still run, and their own assertions still hold."""

import re
from pathlib import Path

import manuals
import pytest
from commands import invoke

pytestmark = pytest.mark.usefixtures("example_files")


def read_examples():
    """Each page's examples, by (release, page), from the latest release to the first."""
    examples = {}
    for path in sorted(Path(__file__).parent.glob("*/examples.txt"), reverse=True):
        _, *parts = re.split(r"<!-- (\S+) -->", path.read_text("utf-8"))
        for page, text in zip(parts[::2], parts[1::2], strict=True):
            key = path.parent.name, page
            examples[key] = examples.get(key, "") + text
    return examples


EXAMPLES = read_examples()


def distinct_scripts():
    """A script that two releases share is run once."""
    seen = {""}
    for (release, page), text in EXAMPLES.items():
        script = manuals.blocks(text, "python")
        if script not in seen and page != "cluster.md":
            seen.add(script)
            yield pytest.param(page, script, id=f"{release}-{page}")


@pytest.mark.parametrize(("page", "script"), list(distinct_scripts()))
def test_a_script_runs(page, script, request):
    if page == "gpu.md":
        request.getfixturevalue("simulated")
    exec(script, {"__name__": "__main__"})


def run_commands(texts):
    commands = manuals.commands("".join(texts))
    assert commands
    for command in commands:
        outputs = [Path(name) for name in re.findall(r"(?:-o|--report|--json) (\S+)", command)]
        for path in outputs:
            path.unlink(missing_ok=True)
        invoke(command)
        assert all(path.stat().st_size for path in outputs), command


@pytest.mark.usefixtures("one_fold")
def test_the_commands_write_their_outputs():
    run_commands(text for (_, page), text in EXAMPLES.items() if page != "cluster.md")


def test_the_cluster_pages_run(monkeypatch):
    manuals.prepare_cluster(monkeypatch)
    texts = dict.fromkeys(text for (_, page), text in EXAMPLES.items() if page == "cluster.md")
    for text in texts:
        exec(manuals.blocks(text, "python"), {"__name__": "__main__"})
    run_commands(texts)

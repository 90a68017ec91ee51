import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import pytest

from restora.service.settings import Settings
from tests.running import clean_environment, program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(*found, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, found in enumerate(re.findall(r"```(sh|python|js)\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize(("language", "example"), EXAMPLES)
def test_an_example_gives_a_result(service, tmp_path, language, example):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    command = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}.get(language)
    command = command or [program("node"), "--input-type=module", "-e"]
    env = clean_environment() | {"no_proxy": "*", "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    subprocess.run(
        [*command, example.replace("http://127.0.0.1:8000", service.url)], cwd=tmp_path, env=env, check=True
    )
    results = [path for path in tmp_path.rglob("*.*") if path.parent.name not in ("samples", "photos")]
    assert results
    for result in results:
        if result.suffix == ".json":
            output = json.loads(result.read_text())["output"]
            assert output.get("matched") or output["steps"]
        else:
            with av.open(result) as container:
                assert next(container.decode(video=0)).width >= 320


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_setting_is_documented():
    documented = set(re.findall(r"RESTORA_(\w+)", (ROOT / "docs/running.md").read_text()))
    assert documented == {name.upper() for name in Settings.model_fields}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_example_downloads_to_a_file_that_an_earlier_one_left(page):
    """The client would refuse to replace it, for a reader who runs a page's examples in order."""
    text = page.read_text()
    for call in re.finditer(r'\.download\(\w+, "([^"]+)"\)', text):
        assert call[1] not in re.split(r'[\s"]', text[: call.start()])

import json
import re
import shutil
import subprocess
from pathlib import Path

import av
import pytest

from restora.service.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(block, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, block in enumerate(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    if "curl" in block
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_gives_a_result(service, tmp_path, example):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    script = example.replace("http://127.0.0.1:8000", service.url)
    subprocess.run(["bash", "-ec", f"export no_proxy='*'\n{script}"], cwd=tmp_path, check=True)
    (result,) = (path for path in tmp_path.iterdir() if path.is_file())
    if result.suffix == ".json":
        assert json.loads(result.read_text())["output"]["matched"]
    else:
        with av.open(result) as container:
            assert next(container.decode(video=0)).width >= 320


def test_every_setting_is_documented():
    documented = set(re.findall(r"RESTORA_(\w+)", (ROOT / "docs/running.md").read_text()))
    assert documented == {name.upper() for name in Settings.model_fields}

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_carries_all_three_packages_and_the_models(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import restora_api, restora_worker; from restora.model_store import ModelStore;"
        "store = ModelStore();"
        "[store.read(entry) for entry in store.entries()];"
        "print(store.folder, restora_api.__file__, restora_worker.__file__, sep='\\n')"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    places = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True)
    assert [Path(place).is_relative_to(tmp_path / "site") for place in places.splitlines()] == [True] * 3
    assert all(
        (tmp_path / "site/restora_api" / name).exists() for name in ("page/app.js", "samples/hazy.jpg")
    )

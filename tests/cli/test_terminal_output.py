"""Users' text reaches a terminal without its control characters."""

import subprocess
import sys

from tests.running import clean_environment, restora

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202eb"


def test_training_does_not_print_a_folders_control_characters(tmp_path):
    for label in (HOSTILE, "other"):
        (tmp_path / HOSTILE / label).mkdir(parents=True)
    ended = restora("train", "classify", tmp_path / HOSTILE, "--name", "own", data_dir=tmp_path / "data")
    assert (ended.returncode, ended.stderr.count("a?]0;title??2J?b")) == (2, 2)
    assert ended.stderr.strip().isprintable()


def test_the_text_log_does_not_either():
    script = f"import logging, restora.logs; restora.logs.set_up_logs(); logging.warning('%s', {HOSTILE!r})"
    ended = subprocess.run(
        [sys.executable, "-c", script], env=clean_environment(), capture_output=True, text=True
    )
    assert ended.stderr.endswith("a?]0;title??2J?b\n")

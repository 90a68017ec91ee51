"""What the folder storage writes through to the disk before it returns."""

import errno
import os

import pytest

from restora.service.storage import Storage, durable_folder


@pytest.fixture
def synced(monkeypatch):
    """The inodes that have been synced."""
    inodes, fsync = set(), os.fsync

    def watched(descriptor):
        fsync(descriptor)
        inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", watched)
    return inodes


def inodes_of(*paths):
    return {path.stat().st_ino for path in paths}


def filled(storage, folder, count):
    storage.path(folder).mkdir(parents=True)
    for index in range(count):
        storage.path(f"{folder}/{index}").write_bytes(b"x")


@pytest.mark.parametrize("count", [0, 1, 20])
def test_every_file_of_a_job_and_every_name_that_leads_to_it_is_synced(tmp_path, synced, count):
    storage = Storage(durable_folder(tmp_path / "data/files"))
    filled(storage, "jobs/a/input", count)
    storage.commit_folder("jobs/a/input")
    assert synced == inodes_of(tmp_path, *tmp_path.rglob("*"))

    synced.clear()
    filled(storage, "jobs/a/lease", count)
    storage.commit_folder("jobs/a/lease", within="jobs/a")
    result = storage.path("jobs/a/lease")
    assert synced == inodes_of(result.parent, result, *result.iterdir())


def test_the_name_of_a_files_new_folder_is_synced(tmp_path, synced):
    filled(storage := Storage(tmp_path), "jobs/a/lease", 1)
    storage.commit_file(storage.path("jobs/a/lease/0"), "jobs/a/checkpoints/0")
    assert synced >= inodes_of(*map(storage.path, ("jobs/a/checkpoints/0", "jobs/a/checkpoints", "jobs/a")))


@pytest.mark.parametrize("failing", ["jobs/a/input/0", "jobs/a"])
def test_a_sync_that_fails_on_any_thread_fails_the_commit(tmp_path, monkeypatch, failing):
    def fsync(descriptor):
        if {os.fstat(descriptor).st_ino} == inodes_of(tmp_path / failing):
            raise OSError(errno.EIO, "The disk failed")

    filled(storage := Storage(tmp_path), "jobs/a/input", 1)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="The disk failed"):
        storage.commit_folder("jobs/a/input")

import errno
import multiprocessing
import os
import shutil
import signal
import time

import pytest

from lesion_agreement.data.cache import store as store_module
from lesion_agreement.data.cache.store import Record, Store
from lesion_agreement.errors import UserError

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def fetch(cache_dir, numbers, hook=lambda number: None):
    """Fetch and verify the rows of some numbers, and give those that had to be made."""
    made = []

    def make(position):
        number = numbers[position]
        made.append(number)
        hook(number)
        return Record((number**2,), bytes([number] * 100))

    found = Store(cache_dir, "squares", (("square", "<i8"),), 100).fetch(list(map(str, numbers)), make, "")
    assert found.facts["square"].tolist() == [number**2 for number in numbers]
    assert [found.row(at).tolist() for at in range(len(numbers))] == [[number] * 100 for number in numbers]
    assert len(found.blocks) <= 65
    return sorted(made)


def test_each_key_is_made_once(tmp_path):
    assert fetch(tmp_path, [3, 1, 3]) == [1, 3]
    assert fetch(tmp_path, [1, 2, 3]) == [2]
    assert fetch(tmp_path, [2, 1]) == fetch(tmp_path, []) == []


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b[:-140], lambda b: b + b"x", lambda b: bytes(len(b))],
)
def test_a_damaged_shard_is_made_again(tmp_path, damage):
    fetch(tmp_path, [1, 2, 3])
    [shard] = tmp_path.rglob("*.shard")
    shard.write_bytes(damage(shard.read_bytes()))
    assert fetch(tmp_path, [1, 2, 3]) == [1, 2, 3]


def test_runs_that_start_together_build_once(tmp_path):
    def note(number):
        time.sleep(0.02)
        (tmp_path / f"{number}-{os.getpid()}.made").touch()

    runs = [FORK.Process(target=fetch, args=(tmp_path, range(10), note)) for _ in range(3)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [0, 0, 0]
    assert len(list(tmp_path.glob("*.made"))) == 10


def test_a_killed_build_keeps_what_it_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_FIRST_SHARD_SECONDS", 0)

    def die(number):
        time.sleep(0.01)
        if number == 19:
            while not list(tmp_path.rglob("*.shard")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    run = FORK.Process(target=fetch, args=(tmp_path, range(20), die))
    run.start()
    run.join()
    assert run.exitcode == -signal.SIGKILL
    made = fetch(tmp_path, range(20))
    assert 19 in made
    assert 0 not in made
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*cache_dir"):
        patch.setattr(os, "fsync", full)
        fetch(tmp_path, [1, 2])
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"lock"}
    assert fetch(tmp_path, [1, 2]) == [1, 2]


def test_a_cache_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"Cannot write the cache in .*file.*cache_dir"):
        fetch(tmp_path / "file" / "cache", [1])


def test_deleting_the_cache_during_a_build_only_delays_it(tmp_path):
    victims = [tmp_path / "cache"]

    def delete(number):
        if number == 5 and victims:
            shutil.rmtree(victims.pop(), ignore_errors=True)

    assert set(fetch(tmp_path / "cache", range(8), delete)) == set(range(8))


def test_many_small_additions_are_merged_and_not_made_again(tmp_path):
    for count in range(1, 70):
        assert fetch(tmp_path, range(count)) == [count - 1]

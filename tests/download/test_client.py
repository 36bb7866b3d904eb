import hashlib
from random import Random

import pytest

from lesion_agreement.download.client import Client, has_md5
from lesion_agreement.errors import UserError

CONTENT = Random(0).randbytes(2_000_000)
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def fetch(server, tmp_path):
    server.files["/file"] = CONTENT

    def run(retries=2, **checks):
        client = Client(tmp_path, retries, backoff=0)
        return client.fetch(f"{server.url}/file?signature=s3cret", tmp_path / "file", **checks).read_bytes()

    return run


def test_drops_are_resumed_and_do_not_count_while_the_file_grows(server, fetch):
    server.faults["/file"] = ["drop"] * 4
    assert fetch(retries=1) == CONTENT
    starts = [int(request.range[6:-1]) for request in server.requests[1:]]
    assert len(starts) == 4
    assert starts == sorted(set(starts))
    assert starts[0] > 900_000


def test_a_429_is_waited_out_for_as_long_as_it_asks(server, fetch):
    server.faults["/file"], server.retry_after = [429], 1
    assert fetch() == CONTENT
    assert server.requests[1].at - server.requests[0].at >= 1


def test_server_errors_and_silence_are_retried(server, fetch):
    server.faults["/file"] = [503, "silence"]
    assert fetch() == CONTENT


@pytest.mark.parametrize("changed", [False, True])
def test_a_later_command_continues_but_never_joins_two_versions(server, fetch, tmp_path, changed):
    server.faults["/file"] = ["drop", 500, 500, 500]
    with pytest.raises(UserError, match=r"/file: the server answered 500.*again"):
        fetch()
    assert not (tmp_path / "file").exists()
    server.files["/file"] = CONTENT[::-1] if changed else CONTENT
    assert fetch() == server.files["/file"]
    assert server.requests[-1].range


@pytest.mark.parametrize("feature", ["takes_ranges", "sends_etag"])
def test_a_server_that_cannot_resume_safely_sends_it_all_again(server, fetch, feature):
    setattr(server, feature, False)
    server.faults["/file"] = ["drop"]
    assert fetch() == CONTENT


def test_a_transfer_that_never_gets_further_ends(server, fetch):
    server.takes_ranges, server.faults["/file"] = False, ["drop"] * 50
    with pytest.raises(UserError, match="keeps breaking"):
        fetch()
    assert len(server.requests) == 3


def test_a_garbled_file_is_not_kept_and_a_finished_one_is_never_fetched_again(server, fetch, tmp_path):
    server.faults["/file"] = ["garble"]
    with pytest.raises(UserError, match=f"instead of {MD5}"):
        fetch(check=has_md5(MD5))
    assert not list(tmp_path.iterdir())
    assert fetch(check=has_md5(MD5)) == fetch(check=has_md5(MD5)) == CONTENT
    assert len(server.requests) == 2


@pytest.mark.parametrize(("faults", "message"), [([404], "404"), (["silence"] * 3, "no answer")])
def test_a_failure_names_the_address_without_its_signature(server, fetch, faults, message):
    server.faults["/file"] = faults
    with pytest.raises(UserError, match=f"/file: .*{message}") as error:
        fetch()
    assert "s3cret" not in str(error.value)

import pickle
import re
from pathlib import Path

import fsspec
import numpy
import pandas
import pytest
import xarray

from longhold.errors import BeingRecalled, Damaged
from tests.support import trees
from tests.support.faults import TWO_STORES, rot
from tests.support.store_servers import toml
from tests.support.web import ROLES

LARGE = trees.noise(6 * 2**20)


@pytest.fixture(params=["home", "server"])
def start(request, site, monkeypatch):
    """Return a function that starts an archive and names it in the environment, as for a command."""

    def start(roles=("web",), **options):
        token = site.start(roles, **options).account("ada", "admin").token
        server = {"LONGHOLD_URL": site.url, "LONGHOLD_TOKEN": token}
        for name, value in (server if request.param == "server" else {"LONGHOLD_HOME": site.home}).items():
            monkeypatch.setenv(name, str(value))
        return site.archive

    return start


def test_pandas_and_xarray_read_straight_from_the_archive(start, capsys):
    table = pandas.DataFrame({"year": [2023, 2024, 2024], "rain": [1.5, 2.5, 3.5]})
    grid = xarray.Dataset({"warmth": (("x", "y"), numpy.arange(12.0).reshape(3, 4))})
    Path("run").mkdir()
    table.to_parquet("run/rain.parquet")
    table.to_parquet("run/by-year", partition_cols=["year"])
    table.to_csv("run/rain.csv", index=False)
    grid.to_netcdf("run/grid.nc", engine="h5netcdf")
    start().put("run", "weather")
    assert pandas.read_parquet("longhold://weather/run/rain.parquet").equals(table)
    assert pandas.read_csv("longhold://weather/run/rain.csv").equals(table)
    assert pandas.read_parquet("longhold://weather/run/by-year")["rain"].sum() == 7.5
    with xarray.open_dataset("longhold://weather/run/grid.nc", engine="h5netcdf") as opened:
        assert opened.load().identical(grid)
    exec(
        re.findall(
            r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
        )[1]
    )
    assert capsys.readouterr().out.endswith("7.5 (3, 4)\n")


def test_it_lists_follows_links_reads_ranges_and_writes_nothing(start, tree):
    (archive := start()).put(
        trees.build(tree, {"large": LARGE, "in": trees.Link("raw/deep"), "up": trees.Link("in/../b.dat")}),
        "10.1/a b",
    )
    archive.put(trees.build(tree, {"notes.txt": b"other words"}), "10.1/a b")
    files, top = pickle.loads(pickle.dumps(fsspec.filesystem("longhold"))), "10.1%2Fa b/tree"
    assert (files.ls("", detail=False), files.ls(top[:-5], detail=False)) == ([top[:-5]], [top])
    assert files.glob(f"{top}/**/*.dat") == [f"{top}/raw/a.dat", f"{top}/raw/b.dat", f"{top}/twin.dat"]
    assert files.cat(f"{top}/latest") == files.cat(f"{top}/up") == trees.SAMPLE["raw"]["b.dat"]
    assert files.cat_file(f"{top}/large", -9, -2) == LARGE[-9:-2]
    assert files.cat(f"{top}/empty") == b""
    with fsspec.open(f"longhold://{top}/notes.txt", "rt", version=1) as earlier:
        assert (earlier.read(), files.cat(f"{top}/notes.txt")) == ("first words", b"other words")
    assert [files.exists(path) for path in (f"{top}/raw", f"{top}/absent", "absent")] == [True, False, False]
    assert files.cat(f"{top[:-5]}/notes.txt") == files.cat(f"{top[:-5]}{tree}/notes.txt") == b"other words"
    with pytest.raises(TypeError, match="verison"):
        fsspec.filesystem("longhold", verison=1)
    for change in (lambda path: files.open(path, "wb"), files.rm, lambda path: files.pipe(path, b"")):
        with pytest.raises(OSError, match="read-only"):
            change(f"{top}/large")


def test_a_damaged_file_that_is_read_in_parts_raises_before_its_end(start, home, tmp_path):
    start().put(trees.build(tmp_path / "tree", {"large": LARGE}))
    rot(home / "store", LARGE[:99])
    with (
        fsspec.filesystem("longhold").open("tree/tree/large", block_size=2**20) as file,
        pytest.raises(Damaged),
    ):
        list(iter(lambda: file.read(2**20), b""))


@pytest.mark.parametrize("first", ["get", "read"])
def test_a_damaged_copy_is_passed_over_and_leaves_no_wrong_file(start, home, tmp_path, out, first):
    home.mkdir()
    (home / "longhold.toml").write_text(TWO_STORES)
    (archive := start()).put(trees.build(tmp_path / "tree", {"large": LARGE}))
    archive.migrate()
    rot(home / "store", LARGE[:99])
    files = fsspec.filesystem("longhold")
    if first == "read":
        with files.open("tree/large", block_size=2**20) as file:
            assert b"".join(iter(lambda: file.read(2**20), b"")) == LARGE
    files.get("tree/tree", str(out), recursive=True)
    assert trees.files_in(out) == {"large": LARGE}
    assert (files.cat_file("tree/large", -8), files.cat_file("tree/large", 0, 99)) == (LARGE[-8:], LARGE[:99])
    rot(home / "second", LARGE[:99])
    with pytest.raises(Damaged):
        files.get_file("tree/large", "wrong")
    assert not Path("wrong").exists()


def test_a_pickled_open_file_keeps_its_version_and_position(start, tree):
    (archive := start()).put(tree)
    with fsspec.filesystem("longhold").open("tree/notes.txt") as file:
        file.read(6)
        sent = pickle.dumps(file)
    archive.put(trees.build(tree, {"notes.txt": b"other things"}))
    with pickle.loads(sent) as file:
        assert file.read() == b"words"


def test_a_file_on_tape_is_being_recalled_and_then_there(start, home, xrootd):
    home.mkdir()
    tape, policy = xrootd.settings(), {"cache": ["disk"], "poll_seconds": 0.05}
    (home / "longhold.toml").write_text(
        toml(disk={"kind": "directory", "path": "store"}, tape=tape, policy=policy)
    )
    pandas.DataFrame({"rain": [1.5]}).to_parquet("rain.parquet")
    (archive := start(ROLES)).put("rain.parquet", "weather")
    archive.migrate()
    archive.evict("weather")
    xrootd.take_offline(tape)
    with pytest.raises(BeingRecalled, match=r"rain\.parquet is being recalled from tape") as raised:
        pandas.read_parquet("longhold://weather/rain.parquet")
    archive.follow(pickle.loads(pickle.dumps(raised.value)).job_id)
    assert pandas.read_parquet("longhold://weather/rain.parquet")["rain"].sum() == 1.5

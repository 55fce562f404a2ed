import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from oracle import assert_replays
from support import ROOT, assert_same_arrays

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.recording import compression, sources

SAMPLES = ROOT / "recordings" / "samples"


@pytest.mark.parametrize(
    "options",
    [
        {"episodes": 300},
        {"episodes": 23, "every": 5, "opt": "adam", "channels": "all"},
        {"episodes": 3, "channels": "none"},
    ],
    ids=str,
)
def test_other_readers_find_what_was_in_memory(options):
    expected = tp.record(**options)
    stored = tp.record(out="a.h5", **options)
    with (
        h5py.File("a.h5") as file,
        xarray.open_dataset("a.h5", engine="h5netcdf") as dataset,
    ):
        assert json.loads(file.attrs["settings"]) == expected.settings
        assert all(
            item.fletcher32 and item.attrs["description"] for item in file.values()
        )
        assert not any(str(dim).startswith("phony") for dim in dataset.dims)
        for name in expected.shapes:
            for found in (file[name][:], dataset[name].values, stored[name]):
                np.testing.assert_array_equal(found, expected[name])


@pytest.mark.parametrize("rows", [1, 2, 3, 255, 40_000, 300_001])
def test_hdf5_accepts_our_checksums(rows):
    data = np.random.default_rng(rows).integers(
        0, 256 if rows % 2 else 3, rows, dtype=np.uint8
    )
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(
            "x", (rows,), "u1", chunks=(rows,), compression="gzip", fletcher32=True
        )
        dataset.id.write_direct_chunk((0,), compression.encode(data))
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["x"][:], data)


def test_thinning_keeps_every_nth_episode_and_the_last_weights(run):
    thin = tp.record(episodes=200, every=30)
    assert thin["snapshot"].tolist() == [0, 30, 60, 90, 120, 150, 180, 200]
    np.testing.assert_array_equal(thin["weights"], run["weights"][thin["snapshot"]])
    np.testing.assert_array_equal(
        thin["update"], run["update"][run["episode"] % 30 == 0]
    )
    assert probes.shocks(thin).metrics == probes.shocks(run).metrics
    assert "--every 1" in probes.credit(thin).reasons["peak_credit"]
    assert (
        "--channels weights"
        in probes.values(tp.record(episodes=3, channels="none")).reasons["rms_error"]
    )


def test_results_do_not_depend_on_the_size_of_blocks(run, monkeypatch):
    runs = [
        run,
        tp.record(episodes=60, rule="td-lambda"),
        tp.record(episodes=60, opt="adam"),
    ]
    chosen = (probes.shocks, probes.share, probes.overlap, probes.values, probes.credit)
    expected = [probe(each, window="7:55") for probe in chosen for each in runs]
    monkeypatch.setattr(sources, "_PIECE_BYTES", 7000)
    monkeypatch.setattr("tmpb_probe.arrays.BLOCK_BYTES", 3000)
    for before, after in zip(
        expected,
        (probe(each, window="7:55") for probe in chosen for each in runs),
        strict=True,
    ):
        assert after.metrics == pytest.approx(before.metrics, abs=1e-8)
        for name, table in before.tables.items():
            for row, other in zip(table.rows(), after.tables[name].rows(), strict=True):
                assert other == pytest.approx(row, abs=1e-8)


def test_an_existing_file_is_replaced_only_by_force_and_its_reader_is_unharmed():
    first = tp.record(episodes=5, out="a.h5")
    before = Path("a.h5").read_bytes()
    with pytest.raises(FileExistsError, match="--force"):
        tp.record(episodes=6, out="a.h5")
    assert Path("a.h5").read_bytes() == before
    with h5py.File("a.h5") as held:
        assert tp.record(episodes=6, out="a.h5", force=True).episodes == 6
        np.testing.assert_array_equal(held["update"][:], first["update"])
        assert len(first["update"]) == 50


def _replace(name, **creation):
    def damage(file):
        shape, dtype = file[name].shape, file[name].dtype
        del file[name]
        file.create_dataset(name, **{"shape": shape, "dtype": dtype} | creation)

    return damage


def _virtual(file):
    del file["value"]
    file.create_virtual_dataset("value", h5py.VirtualLayout((100,), "f8"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.attrs.modify("format_version", 3), "newer"),
        (lambda file: file.attrs.__delitem__("kind"), "not one that tmpb-probe wrote"),
        (lambda file: file.attrs.create("status", "diverged"), "checksum"),
        (
            lambda file: file.__setitem__("more", h5py.ExternalLink("other.h5", "x")),
            "link",
        ),
        (lambda file: file.__setitem__("more", h5py.SoftLink("/value")), "link"),
        (lambda file: file.__delitem__("reward"), "`reward` is missing"),
        (_replace("value", external="other.bin"), "external or virtual"),
        (_virtual, "external or virtual"),
        (_replace("value"), "incomplete"),
        (_replace("value", shape=(10**12,), chunks=(1000,)), "incomplete"),
        (_replace("value", shape=None, data=np.zeros(7)), "does not fit"),
    ],
)
def test_a_tampered_file_is_refused_on_opening(damage, cause):
    shutil.copy(SAMPLES / "recording-format-1.h5", "a.h5")
    with h5py.File("a.h5", "r+") as file:
        damage(file)
    with pytest.raises(tp.BadFile, match=cause):
        tp.load("a.h5")


def test_empty_foreign_truncated_and_wrong_kinds_of_file_are_refused():
    whole = (SAMPLES / "recording-format-1.h5").read_bytes()
    for data, cause in (
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an HDF5 file"),
        (whole[:-1], "truncated"),
        (whole[:50], "damaged"),
    ):
        Path("a.h5").write_bytes(data)
        with pytest.raises(tp.BadFile, match=cause):
            tp.load("a.h5")
    with pytest.raises(tp.BadFile, match="is a sweep"):
        tp.load(SAMPLES / "sweep-format-1.h5")
    with pytest.raises(tp.BadFile, match="is a recording"):
        tp.load_sweep(SAMPLES / "recording-format-1.h5")


@pytest.mark.parametrize(
    ("name", "load"), [("recording", tp.load), ("sweep", tp.load_sweep)]
)
def test_a_flipped_bit_is_refused_or_changes_nothing(name, load):
    path, rng, refused = SAMPLES / f"{name}-format-1.h5", np.random.default_rng(0), 0
    sound, whole = load(path), path.read_bytes()
    for position in rng.integers(len(whole), size=150):
        data = bytearray(whole)
        data[position] ^= 1 << rng.integers(8)
        Path(f"{position}.h5").write_bytes(data)
        try:
            found = load(f"{position}.h5")
            assert_same_arrays(found, sound)
            assert found.settings == sound.settings
        except tp.BadFile:
            refused += 1
    assert refused > 30


def test_the_format_1_samples_open_whole():
    run = tp.load(SAMPLES / "recording-format-1.h5")
    assert_replays(run)
    # The figures below were read from the samples with h5py when format 1 was fixed.
    peaks = run["reward"] == 10
    assert run["update_norm"][peaks].mean() == pytest.approx(0.0235041)
    assert probes.credit(run).metrics["residual_fraction"] < 1e-3
    cells = probes.zone(SAMPLES / "sweep-format-1.h5").cells
    assert [cell["inverted_fraction"] for cell in cells] == [
        0.0,
        0.125,
        1.0,
        0.0,
        0.0,
        0.0,
    ]
    assert cells[2]["values"]["peak"] == pytest.approx(36.903212)


def test_the_format_2_samples_open_whole():
    # The figures were read from the samples with h5py when format 2 was fixed.
    run = tp.load(SAMPLES / "recording-format-2.h5")
    assert_replays(run)
    assert probes.shocks(run).metrics["peak_mean"] == pytest.approx(0.03464955)

    cells = probes.zone(SAMPLES / "sweep-format-2.h5").cells
    assert [cell["inverted_fraction"] for cell in cells] == [1, 1, 0, 0]
    assert cells[0]["metrics"]["lost_return"] == pytest.approx(1.27611872)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("minibatches-format-2.h5", "finished"),
        ("cut-short-format-2.journal", "cut short"),
    ],
)
def test_the_format_2_samples_of_an_agent_open_whole(name, status):
    run = tp.load(SAMPLES / name)
    assert (run.status, run.steps, run.labels) == (status, 40, {"agent": "sample"})
    assert probes.shocks(run).metrics["peak_mean"] == pytest.approx(0.014389378)
    credit = probes.credit(run, watch="lead").metrics
    assert credit["peak_credit"] == pytest.approx(0.01681315, rel=1e-5)
    assert credit["gap_change"] == pytest.approx(0.30039445)

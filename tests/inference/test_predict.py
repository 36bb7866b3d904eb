import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from lesion_agreement.cli.command import run_command
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.pixels.reading import MaskSource, read_image, read_mask
from lesion_agreement.training.checkpoints import write_checkpoint
from tests.known_networks import ellipse, jaccard, known_checkpoint, photograph

EXTRAS = "probabilities=true", "overlays=true", "measurements=true"


@pytest.fixture
def command(tmp_path, monkeypatch):
    def run(*overrides):
        monkeypatch.setattr("sys.argv", ["predict", "images=photos", "output_dir=out", *overrides])
        run_command("predict")

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """The command with a network that finds what is dark."""
    checkpoint = known_checkpoint(tmp_path / "my model, é.ckpt", monkeypatch)
    return lambda *overrides: command(f"checkpoint={checkpoint}", *overrides)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("[!.]*.*")}


def test_the_official_scorer_accepts_the_folder_with_all_its_extras(run):
    scoring = pytest.importorskip("isic_challenge_scoring.segmentation")
    Path("truth").mkdir()
    for number, (shape, orientation) in enumerate([((150, 210), 1), ((301, 203), 6), ((40, 50), 3)]):
        photograph(Path(f"photos/ISIC_000000{number}.jpg"), ellipse(*shape), orientation)
        Image.fromarray(ellipse(*shape)).save(f"truth/ISIC_000000{number}_segmentation.png")
    run(*EXTRAS)
    assert scoring.SegmentationScore.from_dir(Path("truth"), Path("out")).overall > 0.95


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_line_up_both_as_stored_and_as_displayed(run, orientation):
    path = photograph(Path("photos/a.jpg"), ellipse(), orientation)
    run(*EXTRAS)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("L")) < 128
    for name in "a_segmentation.png", "probabilities/a_probability.png":
        written = Image.open(f"out/{name}")
        assert written.mode == "L" and jaccard(np.asarray(written) > 128, ellipse()) > 0.95
        assert jaccard(np.asarray(ImageOps.exif_transpose(written)) > 128, shown) > 0.95
    assert set(np.unique(Image.open("out/a_segmentation.png"))) == {0, 255}
    read_back = read_mask(MaskSource("out/a_segmentation.png", read_image(path).geometry))
    assert jaccard(read_back.lesion, ellipse()) > 0.95
    overlay = np.asarray(Image.open("out/overlays/a_overlay.jpg").resize(shown.shape[::-1]))
    assert jaccard(overlay[..., 0] < 128, shown) > 0.9 and (overlay[..., 2] > 230).any()


def test_the_table_is_in_pixels_and_safe_in_a_spreadsheet(run):
    photograph(Path("photos/=1+1.jpg"), ellipse(200, 400, radius=0.25))
    photograph(Path("photos/007.png"), ellipse(x=9))
    run("measurements=true")
    assert "\n'=1+1," in Path("out/measurements.csv").read_text()
    table = read_csv(Path("out/measurements.csv"), ["image_id"]).set_index("image_id")
    assert table.loc["=1+1"].tolist() == pytest.approx([400, 200, np.pi * 100 * 50, 200, 2], rel=0.02)
    assert table.loc["007"].tolist() == [210, 150, 0, 0, 2]


def test_a_bad_file_fails_the_command_but_not_the_rest_and_leaves_no_old_mask(run):
    broken, _ = (photograph(Path(f"photos/{name}.jpg"), ellipse()) for name in "ab")
    run(*EXTRAS)
    broken.write_bytes(broken.read_bytes()[:2000])
    with pytest.raises(SystemExit, match=r"(?s)1 of 2 images could not be read.*a\.jpg: is truncated"):
        run()
    assert sorted(files_in("out")) == ["b_segmentation.png", "verdicts.csv"]
    assert read_csv(Path("out/verdicts.csv"))["image_id"].tolist() == ["b"]


@pytest.mark.parametrize("name", ["a_segmentation.png", "a_Segmentation.png", "z_segmentation.png"])
def test_annotators_masks_are_neither_replaced_nor_mixed_with(run, name):
    photograph(Path("photos/a.jpg"), ellipse())
    Image.fromarray(ellipse()).save(f"photos/{name}")
    before = files_in("photos")
    with pytest.raises(SystemExit, match=f"did not write.*{name}"):
        run("output_dir=photos")
    assert files_in("photos") == before


def test_a_corrected_mask_is_the_users(run):
    photograph(Path("photos/a.jpg"), ellipse())
    run()
    Image.fromarray(ellipse(x=0.5)).save("out/a_segmentation.png")
    before = files_in("out")
    with pytest.raises(SystemExit, match="changed since predict wrote them: a_segm"):
        run()
    assert files_in("out") == before


def test_a_folder_holds_the_masks_of_one_model(run, monkeypatch):
    for name in "ab":
        run(f"images={photograph(Path(f'photos/{name}.jpg'), ellipse())}")
    before = files_in("out")
    other = f"checkpoint={known_checkpoint(Path('other.ckpt'), monkeypatch, level=250)}"
    for change in other, "flips=true":
        with pytest.raises(SystemExit, match=r"other inputs or options: b_segmentation\.png"):
            run("images=photos/a.jpg", change)
    assert files_in("out") == before
    run(other)
    assert all(np.asarray(Image.open(f"out/{name}")).all() for name in before if name.endswith("png"))


@pytest.mark.parametrize("output_dir", ["photos", "photos/out"])
def test_predictions_among_the_images_are_not_predicted_on(run, output_dir):
    photograph(Path("photos/a.png"), ellipse())
    run(f"output_dir={output_dir}", *EXTRAS)
    first = files_in("photos")
    run(f"output_dir={output_dir}", *EXTRAS)
    assert files_in("photos") == first and len(first) == 7


def test_memory_does_not_grow_with_the_images(tmp_path, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    predictor = load_predictor(known_checkpoint(tmp_path / "model.ckpt", monkeypatch))
    path, peaks = str(photograph(tmp_path / "a.jpg", ellipse(600, 800))), []
    for count in 2, 40:
        tracemalloc.start()
        predictor.predict(dict.fromkeys(map(str, range(count)), path), tmp_path / str(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 600 * 800


def test_doubt_ranks_the_masks_on_which_the_networks_disagree(run, monkeypatch):
    """One network finds what is darker than 128, the other than 170. Only the halo of b lies between."""
    Path("photos").mkdir()
    haloed = np.where(ellipse(radius=0.3), 149, 250) - 129 * ellipse()
    for name, levels in ("a", 250 - 230 * ellipse()), ("b", haloed), ("c", np.full((40, 50), 250)):
        Image.fromarray(levels.astype(np.uint8)).convert("RGB").save(f"photos/{name}.png")
    members = [known_checkpoint(Path(f"{level}.ckpt"), monkeypatch, level=level) for level in (128, 170)]
    run("checkpoint=[{},{}]".format(*members))
    table = read_csv(Path("out/doubt.csv"))
    assert table[["rank", "image_id"]].to_numpy().tolist() == [[1, "c"], [2, "b"], [3, "a"]]
    low, high = (1 / (1 + np.exp((haloed - level) / 20)) for level in (128, 170))
    assert table["doubt"][:2].tolist() == pytest.approx([1, 1 - low.sum() / high.sum()], abs=0.02)
    run()  # one network and no flips: nothing to compare, and the old ranking must not stay
    assert not Path("out/doubt.csv").exists()


def test_flips_that_agree_leave_no_doubt(run):
    photograph(Path("photos/a.png"), ellipse())
    run("flips=true")
    assert read_csv(Path("out/doubt.csv"))["doubt"].tolist() == [0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["checkpoint=synthesis.ckpt"], "lesion_agreement.synthesize"),
        (["checkpoint=[segmentation.ckpt,diagnosis.ckpt]"], "holds segmentation .* and diagnosis"),
        (["checkpoint=segmentation.ckpt", "replicas=4"], "task=segmentation, which does not use replicas"),
        (["checkpoint=[stacked,diagnosis.ckpt]"], "stacked is an ensemble already"),
        (["checkpoint=stacked", "fill_holes=true"], "task=diagnosis, which does not use fill_holes"),
    ],
)
def test_the_checkpoints_task_decides_what_applies(command, overrides, message):
    photograph(Path("photos/a.png"), ellipse())
    for task in "segmentation", "diagnosis", "synthesis":
        write_checkpoint(Path(f"{task}.ckpt"), {"description": {"task": task}})
    Path("stacked").mkdir()
    Path("stacked/ensemble.json").write_text("{}")
    with pytest.raises(SystemExit, match=message):
        command(*overrides)
    assert not Path("out").exists()

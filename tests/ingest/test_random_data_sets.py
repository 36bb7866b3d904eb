"""Random data sets with a known truth give that truth, at once or with the keys that their stops offer."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.guesses import question_patients
from lesion_agreement.ingest.manifest import ingest, write_manifest
from lesion_agreement.ingest.questions import OpenQuestions, ask
from tests.cases.files import outline, photograph, write

# `{at}` stands for the folders of the split, the class, the site and the patient.
ONE_READER = [
    ("{at}images/{id}.jpg", "{at}masks/{id}.png"),
    ("images/{at}{id}.jpg", "masks/{at}{id}.png"),
    ("{at}{id}.jpg", "{at}{id}_mask.png"),
    ("{at}{id}.jpg", "{at}{id}.png"),
    ("Photos/{at}{id}.png", "GroundTruth/{at}mask_{id}.png"),
    ("{at}{id}/{id}.png", "{at}{id}/{id}_segmentation.png"),
]
TWO_READERS = [
    ("{at}inputs/{id}.jpg", "{at}targets/{id}_segmentation_{number}.png"),
    ("images/{at}{id}.jpg", "masks/{who}/{at}{id}.png"),
    ("images/{at}{id}.jpg", "masks/{at}{id}_{who}.png"),
    ("{at}images/{id}.jpg", "{at}masks_{who}/{id}.png"),
]
SYLLABLES = ["ka", "lo", "mi", "ne", "ru", "ta", "vo", "zu"]


def unknown_word(rng):
    return "".join(rng.choices(SYLLABLES, k=rng.randint(3, 4))).title()


@dataclass
class Image:
    number: int
    id: str
    patient: int
    split: str
    label: str
    path: str = ""
    masks: tuple = ()


class DataSet:
    def __init__(self, root, rng):
        self.root, self.rng = root, rng
        self.need = rng.choice(["masks", "masks", "labels"])
        self.patients = rng.choice(["", "folder", "odd folder", "column", "odd column", "name", "odd name"])
        self.split = rng.choice(["", "", "folder", "column", "flag", "list"])
        self.labels = rng.choice(["folder", "column", "one-hot"] + [""] * (self.need == "masks"))
        form = rng.choice(["img{}", "ISIC_{:07}", "{}", "scan {}.v2", "é_{:03}"])
        if self.patients == "name":
            form = "subject{1:02}_view{0}"
        codes = rng.choice(
            [lambda n: f"{unknown_word(rng)}{'abcdefghijklmn'[n]}", "Q{}7".format, lambda n: str(4000 + n)]
        )
        self.codes = [codes(n) for n in range(14)]
        if self.patients == "odd name":
            form = rng.choice(["{2}_{0}", "scan-{2}-v{0}", "{2} ({0})"])
        self.images = [
            Image(
                n,
                form.format(n + 1, n // 2, self.codes[n // 2]),
                n // 2,
                "test" if n < 4 else "train",
                ("mel", "nv")[n % 3 > 0],
            )
            for n in range(2 * rng.randint(10, 12))
        ]
        self._write_pictures()
        self._write_tables()
        self._write_strays()

    def _write_pictures(self):
        rng, readers = self.rng, self.rng.choice([["al"], ["al", "bea"]])
        image_form, mask_form = rng.choice(TWO_READERS if len(readers) > 1 else ONE_READER)
        patient = rng.choice(["patient_{}", "Subject {}", "sub-0{}"]) if self.patients == "folder" else "{1}"
        test, by_site = (
            rng.choice(["test", "Testing", "holdout"]),
            rng.random() < 0.2 and self.need == "masks",
        )
        for image in self.images:
            levels = {
                test if image.split == "test" else "train": self.split == "folder",
                f"site {image.patient % 3}": by_site,
                image.label: self.labels == "folder",
                patient.format(image.patient, self.codes[image.patient]): "folder" in self.patients,
            }
            fields = {"at": "".join(f"{name}/" for name, used in levels.items() if used), "id": image.id}
            image.path = image_form.format(**fields)
            image.masks = tuple(
                mask_form.format(**fields, who=who, number=n) for n, who in enumerate(readers)
            )
            write(self.root / image.path, photograph(image.number))
            for moved, mask in enumerate(image.masks):
                write(self.root / mask, outline(image.number, moved))

    def _write_tables(self):
        rng = self.rng
        columns = {
            "age": lambda image: 40 + image.number // 2 % 11 + image.number % 2,
            "Sex": lambda image: "mf"[image.patient % 2],
            "visit date": lambda image: f"2021-03-{image.patient + 1:02}",
            "site": lambda image: f"S{image.patient % 4}",
            unknown_word(rng): lambda image: f"C4{image.number % 3}.{image.number % 3}",
            f"{unknown_word(rng)} 2": lambda image: f"{image.number % 11 / 7:.3f}",
            f"{unknown_word(rng)}_3": lambda image: f"{image.number * 7919:x}z",
        }
        columns = {name: cell for name, cell in columns.items() if rng.random() < 0.5}
        if "column" in self.patients:
            known = self.patients == "column"
            name = rng.choice(
                ["patient_id", "Subject ID", "lesion_id"]
                if known
                else ["pid", "Hospital Number", unknown_word(rng)]
            )
            columns[name] = lambda image: self.codes[image.patient]
        if self.split == "column":
            columns[rng.choice(["split", "Set", "partition"])] = lambda image: image.split.upper()
        if self.split == "flag":
            columns["is_test"] = lambda image: int(image.split == "test")
        if self.split == "list":
            write(self.root / rng.choice(["test.txt", "lists/test_ids.csv"]), [i.id for i in self.images[:4]])
        if self.labels == "column":
            columns[rng.choice(["label", "dx", "Diagnosis"])] = lambda image: image.label
        names = list(columns)
        rng.shuffle(names)
        cut = rng.randint(0, len(names))
        self._write_table("meta", {name: columns[name] for name in names[:cut]})
        self._write_table("docs/more", {name: columns[name] for name in names[cut:]})
        if self.labels == "one-hot":
            self._write_table(
                "truth", {"MEL": lambda i: int(i.label == "mel"), "NV": lambda i: int(i.label == "nv")}
            )

    def _write_table(self, name, columns):
        if not columns:
            return
        rng = self.rng
        id_column, cell = rng.choice(
            [
                ("image_id", lambda image: image.id),
                ("File Name", lambda image: Path(image.path).name),
                ("image_path", lambda image: "../" * name.count("/") + image.path),
                ("Bild", lambda image: Path(image.path).name),
            ]
        )
        rows = [
            [cell(i), *(each(i) for each in columns.values())]
            for i in rng.sample(self.images, len(self.images))
        ]
        table = pd.DataFrame(rows, columns=[id_column, *columns])
        if rng.random() < 0.3:
            table.insert(0, "id", range(1, len(table) + 1))
        (self.root / name).parent.mkdir(exist_ok=True)
        if rng.random() < 0.2:
            table.to_excel(self.root / f"{name}.xlsx", index=False)
        else:
            text = table.to_csv(index=False, sep=rng.choice(",;\t"))
            write(self.root / f"{name}.csv", rng.choice(["", "\ufeff", "Our study\n\n"]) + text)

    def _write_strays(self):
        first = self.images[0]
        strays = {
            "README.txt": "Collected in 2021.",
            "budget.csv": "item,cost\ncamera,1\nlamp,2",
            ".DS_Store": "x",
            f"__MACOSX/{first.path}": "x",
            "config.json": "{}",
            f"predictions/{first.id}_mask.png": outline(99),
            f"overlays/{first.id}.jpg": photograph(99),
        }
        for name, contents in strays.items():
            if self.rng.random() < 0.3:
                write(self.root / name, contents)

    def check(self, manifest):
        found = {}
        for row in manifest.itertuples():
            found.setdefault(Path(row.image).relative_to(self.root).as_posix(), []).append(row)
        assert sorted(found) == sorted(image.path for image in self.images)
        groups = set()
        for image in self.images:
            own = found[image.path]
            assert own[0].split in (
                {"test": ["test"], "train": ["train", ""]}[image.split] if self.split else [""]
            )
            if self.need == "masks":
                assert sorted(row.mask for row in own) == sorted(
                    str(self.root / mask) for mask in image.masks
                )
            else:
                assert {each.names[0].lower() for each in own[0].diagnoses} == {image.label}
            groups.add((image.patient if self.patients else None, own[0].group))
        if self.patients:
            assert len(groups) == len({name for _, name in groups} - {""}) == len(self.images) // 2
        else:
            assert groups == {(None, "")}


def read(data, root):
    """Follows each stop's right answer. Returns the manifest, and the number of stops."""
    keys = {"root": root, "columns": {}}
    for stops in range(3):
        try:
            manifest, questions = ingest(DataSettings(**keys), data.need)
            ask([*questions, *question_patients(manifest, {})])
            return manifest, stops
        except OpenQuestions as stop:
            for question in stop.args:
                answers = [
                    own
                    for text, own in question.answers.items()
                    if text.startswith(("To use it", "If mel, nv"))
                ]
                assert answers, question
                keys["columns"] |= {
                    key.removeprefix("columns."): values for key, values in answers[0].items()
                }
    raise AssertionError(f"The keys {keys} settle nothing.")


@pytest.mark.parametrize(
    "seeds", [range(80), pytest.param(range(80, 1500), marks=pytest.mark.slow)], ids=["some", "many"]
)
def test_only_right_readings_and_stops_that_lead_to_them(tmp_path, seeds):
    stopped = Counter()
    for seed in seeds:
        data = DataSet(tmp_path / str(seed) / "data", random.Random(seed))
        try:
            manifest, stops = read(data, data.root)
            data.check(manifest)
            assert not stops or data.split == "flag"

            copy = tmp_path / str(seed) / "copy" / "manifest.csv"
            write_manifest(manifest, (), copy, copy.parent)
            again, stops_again = read(data, copy)
            columns = ["image_id", "group", "stated_group", "split", "annotator"]
            assert (again[columns].to_numpy().tolist(), stops_again) == (
                manifest[columns].to_numpy().tolist(),
                0,
            )
        except Exception as error:
            error.add_note(f"seed {seed}: {data.need}, {data.patients=}, {data.split=}, {data.labels=}")
            raise
        stopped[bool(stops)] += 1
    assert 0 < stopped[True] < len(seeds) / 4

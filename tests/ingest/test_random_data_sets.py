"""Random data sets with a known truth give that truth, at once or with the keys that their stops offer."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.manifest import write_manifest
from lesion_agreement.ingest.pipeline import discover
from lesion_agreement.ingest.search import Unexplained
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
RIGHT_READINGS = ("To keep each together", "To keep each value's images together", "To use it")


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
        self.patients = rng.choice(["", "folder", "odd folder", "column", "odd column", "name"])
        self.split = rng.choice(["", "", "folder", "column", "flag", "list"])
        self.labels = rng.choice(["folder", "column", "one-hot"] + [""] * (self.need == "masks"))
        form = rng.choice(["img{}", "ISIC_{:07}", "{}", "scan {}.v2", "é_{:03}"])
        if self.patients == "name":
            form = "subject{1:02}_view{0}"
        self.images = [
            Image(
                n, form.format(n + 1, n // 2), n // 2, "test" if n < 4 else "train", ("mel", "nv")[n % 3 > 0]
            )
            for n in range(2 * rng.randint(5, 7))
        ]
        self._write_pictures()
        self._write_tables()
        self._write_strays()

    def _write_pictures(self):
        rng, readers = self.rng, self.rng.choice([["al"], ["al", "bea"]])
        image_form, mask_form = rng.choice(TWO_READERS if len(readers) > 1 else ONE_READER)
        patient = rng.choice(["patient_{}", "Subject {}", "sub-0{}"]) if self.patients == "folder" else "Q{}7"
        test, by_site = (
            rng.choice(["test", "Testing", "holdout"]),
            rng.random() < 0.2 and self.need == "masks",
        )
        for image in self.images:
            levels = {
                test if image.split == "test" else "train": self.split == "folder",
                f"site {image.patient % 3}": by_site,
                image.label: self.labels == "folder",
                patient.format(image.patient): "folder" in self.patients,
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
            "age": lambda image: 40 + image.patient % 4,
            "Sex": lambda image: "mf"[image.patient % 2],
            "visit date": lambda image: f"2021-03-{image.patient + 1:02}",
            "site": lambda image: f"S{image.patient % 4}",
        }
        columns = {name: cell for name, cell in columns.items() if rng.random() < 0.5}
        if "column" in self.patients:
            known = self.patients == "column"
            name = rng.choice(
                ["patient_id", "Subject ID", "lesion_id"] if known else ["pid", "Kennung", "case_ref"]
            )
            columns[name] = lambda image: f"K{image.patient:03}"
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

    def check(self, rows):
        found = {}
        for row in rows:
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


def read(data):
    """Follows each stop's right reading. Returns the rows, and the number of stops."""
    keys = {"root": data.root, "columns": {}}
    for stops in range(4):
        try:
            return discover(DataSettings(**keys), data.need), stops
        except Unexplained as stop:
            (right,) = (stop.readings[reading] for reading in RIGHT_READINGS if reading in stop.readings)
            for key, values in right.items():
                role = key.removeprefix("columns.")
                (keys if role == key else keys["columns"])[role] = values
    raise AssertionError(f"The keys {keys} settle nothing.")


@pytest.mark.parametrize(
    "seeds", [range(120), pytest.param(range(120, 2000), marks=pytest.mark.slow)], ids=["some", "many"]
)
def test_only_right_readings_and_stops_that_lead_to_them(tmp_path, seeds):
    stopped = Counter()
    for seed in seeds:
        data = DataSet(tmp_path / str(seed) / "data", random.Random(seed))
        try:
            rows, stops = read(data)
            data.check(rows)
            assert not stops or "odd" in data.patients or data.split == "flag"

            copy = tmp_path / str(seed) / "copy" / "manifest.csv"
            write_manifest(rows, (), copy, copy.parent)
            again = discover(DataSettings(root=copy), data.need)
            data.check(again)
            assert [(row.image_id, row.group, row.split, row.annotator) for row in again] == [
                (row.image_id, row.group, row.split, row.annotator) for row in rows
            ]
        except Exception as error:
            error.add_note(f"seed {seed}: {data.need}, {data.patients=}, {data.split=}, {data.labels=}")
            raise
        stopped[bool(stops)] += 1
    assert min(stopped[True], stopped[False]) > len(seeds) / 5

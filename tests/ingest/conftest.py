import json
from pathlib import Path

import pytest

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.guesses import question_patients
from lesion_agreement.ingest.manifest import ingest, load_manifest
from lesion_agreement.ingest.questions import ask


class Tree:
    """Files under a folder, each with contents of its own unless they are given."""

    def __init__(self, root):
        self.root = root

    def add(self, *names, content=None):
        for name in names:
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = json.dumps(content) if isinstance(content, dict | list) else content
            data = name if data is None else data
            path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return self

    def ingest(self, *roots, need="masks", need_images=True, others=(), **keys):
        settings = DataSettings(**{"root": [self.root / root for root in roots or [""]], **keys})
        all_roots = [*settings.root, *(self.root / other for other in others)]
        manifest, questions = ingest(settings, need, need_images, all_roots)
        ask([*questions, *question_patients(manifest, {})])
        return manifest

    def load(self, *roots, label=(), **keys):
        return load_manifest(
            DataSettings(root=[self.root / root for root in roots or [""]], label=label, **keys)
        )

    def rows(self, *roots, columns=("image", "mask"), **keys):
        """Sorted, with paths from the folder."""
        table = self.load(*roots, **keys)
        for column in "image", "mask":
            table[column] = [
                Path(path).relative_to(self.root).as_posix() if path else "" for path in table[column]
            ]
        return sorted(table[list(columns)].itertuples(index=False, name=None))


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "dados de pele, é")

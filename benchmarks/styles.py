"""Do styles turn extra data into a gain? `python -m benchmarks.styles --data DIR KEYS`.

Probes learn from 775 ISIC images, alone or with ISIC 2018 as `data.extra`, and are tested on `isic_test`.
"""

import argparse
from pathlib import Path

from benchmarks.processes import timed_command

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_styles"))
    options, keys = parser.parse_known_args()
    data, study = options.data.resolve(), options.work.resolve()
    shared = (
        *(
            f"data.root=[{data / 'isic_multi'},{data / 'isic_single'}]",
            f"+test_sets.isic={data / 'isic_test'}",
        ),
        *("data.overlap=drop_from_training", "recipe=probe", "test_conditionings=[none]", "seed=0,1,2,3,4"),
        f"output_dir={study}",
    )
    extra = f"data.extra=null,{data / 'reference' / 'isic2018_lesions.csv'}"
    timed_command("training", "train", *shared, extra, "model.styles=none,source", *keys)
    print(timed_command("its analysis", "analyze", f"study={study}").output)

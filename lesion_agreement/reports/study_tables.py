"""The tables of a study's report, with the headings and formats in which they are shown."""

import pandas as pd

from lesion_agreement.reports.tables import Formats
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.anova import is_interaction, is_noise
from lesion_agreement.study.findings import p_text, share_text
from lesion_agreement.study.results import ABSENT, level_text

PAPER_EXPERIMENTS = ("less_is_more", "less_is_more_as_run")
# Ribeiro, Avila and Valle (2020), section 6.4 and the conclusions.
_PUBLISHED = (
    ("eta_squared", "test_set", "88%"),
    ("eta_squared", "model", "6%"),
    ("eta_squared", "Residual", "under 2%"),
    ("designable_share", "model", "almost 57%"),
    ("designable_share", "training_set", "over 7%"),
    ("designable_share", "conditioning", "just over 1%"),
    ("designable_share", "test_conditioning", "almost 9%"),
    ("designable_share", "conditioning * test_conditioning", "almost 4%"),
    ("relative_to_model", "training_set", "12%"),
    ("relative_to_model", "test_conditioning", "16%"),
)
_SHARES = {
    "eta_squared": "η²",
    "designable_share": "Designable share",
    "relative_to_model": "Relative to model",
}
_ANOVA = {
    "stratum": "Stratum",
    "term": "Term",
    "df": "df",
    "ss": "SS",
    "f": "F",
    "df_error": "Error df",
    "epsilon": "Epsilon",
    "p": "p",
    "p_by_seed": "p by seed",
    "eta_squared": "η²",
}
FORMATS: Formats = {
    **dict.fromkeys([*_SHARES.values(), "This study"], share_text),
    **dict.fromkeys(["p", "Holm p", "p by seed"], p_text),
    **dict.fromkeys(["F", "Epsilon"], ".2f"),
    **dict.fromkeys(["Error df", "Best epoch", "Minutes"], ".0f"),
    "SS": ".2e",
    "Difference": "+z.2f",
}


def anova_table(anova: pd.DataFrame) -> pd.DataFrame:
    return anova.filter(list(_ANOVA)).dropna(axis=1, how="all").rename(columns=_ANOVA)


def shares_table(anova: pd.DataFrame) -> pd.DataFrame:
    """Main effects, and the interactions that hold 1% of all variation or of the designable."""
    terms = anova[~is_noise(anova)].sort_values("ss", ascending=False)
    large = (terms["eta_squared"] >= 0.01) | (terms["designable_share"] >= 0.01)
    shown = terms.loc[large | ~is_interaction(terms), ["term", *_SHARES]]
    return shown.dropna(axis=1, how="all").rename(columns=_SHARES | {"term": "Term"})


def published_table(analysis: Analysis) -> pd.DataFrame:
    if not analysis.results.table["experiment"].isin(PAPER_EXPERIMENTS).any():
        return pd.DataFrame()
    ours = analysis.anova_flat.set_index("term")
    rows = [(_SHARES[share], term, ours[share].get(term), text) for share, term, text in _PUBLISHED]
    return pd.DataFrame(rows, columns=["Measure", "Term", "This study", "Published"])


def contrasts_table(contrasts: pd.DataFrame) -> pd.DataFrame:
    def interval(over: str) -> pd.Series:
        low, high = (
            contrasts[f"{over}_{end}"].dropna().map("{:+z.2f}".format).astype(str) for end in ("low", "high")
        )
        return "[" + low + ",\N{NO-BREAK SPACE}" + high + "]"

    shown = {
        "Factor": contrasts["factor"],
        "Contrast": contrasts["level"] + " vs " + contrasts["reference"],
        "Test set": contrasts["test_set"].mask(contrasts["primary"]),
        "Test masks": contrasts["test_conditioning"].mask(contrasts["primary"]),
        "Difference": contrasts["difference"],
        "Over seeds": interval("seeds"),
        "Over images": interval("images"),
        "Holm p": contrasts["p_holm"],
        "p by seed": contrasts["p_by_seed"].where(contrasts["primary"]),
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")


def means_table(analysis: Analysis) -> pd.DataFrame:
    """A row per combination of levels, and a column per test set, under the first test conditioning."""
    design = analysis.design
    cells, replicates = design.model.cells, design.model.replicates
    levels = design.runs[design.factors.names].iloc[cells.argmax(axis=0)].reset_index(drop=True)
    levels = levels.assign(Runs=replicates)
    names = [f"{name} (test set)" if name in {*levels, *FORMATS} else name for name in design.test_sets]
    return levels.join(pd.DataFrame(cells.T @ design.scores[:, :, 0] / replicates[:, None], columns=names))


def runs_table(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Run": folder.name,
            "Training images": record.n_train,
            "Validation images": record.n_validation,
            "Best epoch": None if record.best_epoch is None else record.best_epoch + 1,
            "Validation Jaccard": record.val_jaccard,
            "Minutes": curves[folder.name]["seconds"].sum() / 60 if folder.name in curves else None,
        }
        for folder, record in analysis.results.runs.items()
    )


def settings_table(analysis: Analysis) -> pd.DataFrame:
    """Every value that a setting, a package's version or the device took in some run."""
    values: dict[str, dict[str, None]] = {}
    for record in analysis.results.runs.values():
        found = {"data": record.data_name} | {
            key: level_text(level) for key, level in record.settings.items()
        }
        for name, test in record.test_sets.items():
            found[f"test set {name}"] = f"{test.n_images:,} {'synthetic ' * test.synthetic}images"
        found["device"] = record.device or ABSENT
        found |= {f"{package} version": version for package, version in record.versions.items()}
        for key, value in found.items():
            values.setdefault(key, {})[value[:12] if key == "data.digest" else value] = None
    return pd.DataFrame({"Setting": list(values), "Values": [", ".join(found) for found in values.values()]})

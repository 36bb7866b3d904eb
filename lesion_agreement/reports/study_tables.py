"""The tables of a study's report, with the headings and formats in which they are shown."""

import pandas as pd

from lesion_agreement.reports.tables import Formats, interval_text, subgroups_table, with_intervals
from lesion_agreement.scoring.ceiling import ALL_ANNOTATORS
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.design import ALL_RUNS
from lesion_agreement.study.statistics.anova import ALPHA, REPLICATE, RESIDUAL, is_interaction
from lesion_agreement.study.wording import method_name, p_text, renamed, share_text, test_set_name
from lesion_agreement.tasks import SEGMENTATION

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
_ANOVA = ["term", "df", "ss", "f", "error", "df_error", "epsilon", "p", "p_by_seed", "eta_squared"]
# Any other column is headed by its own name.
_HEADINGS = _SHARES | {"ss": "SS", "error": "Tested against", "df_error": "Error df", "df": "df", "p": "p"}
_HEADINGS |= {"p_holm": "Holm p", "seeds_needed": "Replicates needed", "test_conditioning": "Test masks"}
_HEADINGS |= {"n_images": "Images", "annotator": "Left out", "human": "Annotator"}


def study_tables(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the tables that have rows, by the name of their file. `curves` are the runs' `metrics.csv`."""
    primary, ceiling = analysis.contrasts["primary"], _ceiling(analysis)
    overall = ceiling["annotator"] == ALL_ANNOTATORS
    tables = {
        "contrasts": _contrasts(analysis, analysis.contrasts[primary]),
        "contrasts_by_test": _contrasts(analysis, analysis.contrasts[~primary]),
        "contrasts_in_parts": _contrasts(analysis, analysis.contrasts[primary], in_parts=True),
        "means_with_intervals": _means(analysis),
        "subgroups": _subgroups(analysis),
        "subgroup_contrasts": _contrasts(analysis, analysis.subgroup_contrasts),
        "shares": _shares(analysis.anova),
        "anova": analysis.anova.filter(_ANOVA),
        "anova_flat": analysis.anova_flat.filter(_ANOVA),
        "published": _published(analysis),
        "checks": analysis.checks,
        "runs": runs_table(analysis, curves),
        "parts": _parts(analysis),
        "ceiling": ceiling[overall].drop(columns="annotator"),
        "ceiling_by_annotator": ceiling[~overall],
    }
    return {name: _presented(analysis, table) for name, table in tables.items() if not table.empty}


def formats(analysis: Analysis) -> Formats:
    """Return the format of each column that needs one, by its heading."""
    return {
        **dict.fromkeys([*_SHARES.values(), "This study"], share_text),
        **dict.fromkeys(["p", "Holm p", f"p by {analysis.design.replicate}"], p_text),
        **dict.fromkeys(["F", "Epsilon"], ".2f"),
        **dict.fromkeys(["Error df", "Best epoch", "Minutes", "Replicates needed", "Images needed"], ".0f"),
        "SS": ".2e",
        "Difference": analysis.results.measure.signed,
        "Detectable": analysis.results.measure.size,
    }


def contrasts_text(analysis: Analysis) -> str:
    """Write the contrasts that the findings rest on, for a terminal."""
    table = _presented(analysis, _contrasts(analysis, analysis.stated))
    return table.to_string(index=False, na_rep="", formatters=dict(formats(analysis)))


def _presented(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the empty columns, head the others, and print levels and test sets as the user calls them."""
    table = table.dropna(axis=1, how="all")
    for key in table.filter(["test_set", "configuration", "run"]):
        table = table.assign(**{key: [renamed(analysis, cell, key) for cell in table[key]]})
    plain = {name: name.replace("_", " ").capitalize() for name in table if name.isidentifier()}
    return table.rename(columns=plain | _HEADINGS | {"p_by_seed": f"p by {analysis.design.replicate}"})


def _shares(anova: pd.DataFrame) -> pd.DataFrame:
    """Show the main effects, and the interactions that hold 1% of all variation or of the designable."""
    is_noise = anova["term"].map(lambda term: term.split(" * ")[0] in ("seed", REPLICATE, RESIDUAL))
    terms = anova[~is_noise.astype(bool)].sort_values("ss", ascending=False)
    large = (terms["eta_squared"] >= 0.01) | (terms["designable_share"] >= 0.01)
    return terms.loc[large | ~is_interaction(terms), ["term", *_SHARES]]


def _published(analysis: Analysis) -> pd.DataFrame:
    if not analysis.results.repeats_the_paper:
        return pd.DataFrame()
    ours = analysis.anova_flat.set_index("term")
    rows = [(_SHARES[share], term, ours[share].get(term), text) for share, term, text in _PUBLISHED]
    return pd.DataFrame(rows, columns=["measure", "term", "this_study", "published"])


def _contrasts(analysis: Analysis, contrasts: pd.DataFrame, in_parts: bool = False) -> pd.DataFrame:
    """Show the contrasts. `in_parts` shows each source of chance alone, and what one point would need."""
    noun, columns = analysis.design.replicate, ["factor", "contrast", "test_set"]
    sides = contrasts[["factor", "level", "reference"]].to_numpy()
    table = contrasts.assign(
        contrast=[" vs ".join(renamed(analysis, side, factor) for side in pair) for factor, *pair in sides]
    )
    for name, over in {"95% interval": "", f"over_{noun}s": "seeds_", "over_images": "images_"}.items():
        table[name] = interval_text(table[[f"{over}low", f"{over}high"]], analysis.results.measure.signed)
    if "by" in table:
        table["subgroup"] = table["by"] + ": " + table["subgroup"]
        columns += ["subgroup", "n_images"]
    elif set(table["test_conditioning"]) != {"none"}:
        columns += ["test_conditioning"]
    if in_parts:
        power = ["detectable", "seeds_needed", "images_needed"]
        return table[[*columns, f"over_{noun}s", "p_by_seed", "over_images", *power]]
    clear = table["established"].map({True: "yes", False: "no"}).where(table["p"].notna())
    table["beyond_chance"] = clear.mask((table["p_holm"] < ALPHA) & (clear == "no"), f"not by {noun}")
    interval = "95% interval" if table["low"].notna().any() else "over_images"
    return table[[*columns, "difference", interval, "p_holm", "beyond_chance"]]


def _subgroups(analysis: Analysis) -> pd.DataFrame:
    if (rows := analysis.subgroups).empty:
        return rows
    rows = rows[(rows["configuration"] != ALL_RUNS) | (not analysis.design.factors.names)]
    shown = subgroups_table(rows, {analysis.results.outcome: ("Mean", analysis.results.measure.shown)})
    return rows[["test_set", "configuration"]].join(shown)


def _ceiling(analysis: Analysis) -> pd.DataFrame:
    table = analysis.ceiling.table
    intervals = interval_text(table[["low", "high"]], analysis.ceiling.measure.signed)
    return table.drop(columns=["n_runs", "low", "high"]).assign(over_images=intervals)


def _means(analysis: Analysis) -> pd.DataFrame:
    """Return a row per configuration and a column per test set, the best on the first test set on top."""
    results, runs = analysis.results, pd.Series(analysis.design.configurations).value_counts()
    means = analysis.comparison[analysis.comparison["outcome"] == results.outcome]
    means = means.sort_values(["test_set", "mean"], ascending=[True, results.measure.better == "lower"])
    means["cell"] = with_intervals(means[["mean", "low", "high"]], results.measure.shown)
    scores = means.pivot(index="configuration", columns="test_set", values="cell")
    scores.columns = [f"On {test_set_name(analysis, name)}" for name in scores]
    methods = {name: method_name(analysis, name) for name in means["configuration"]}
    return pd.Series(methods).to_frame("method").assign(runs=runs).join(scores)


def runs_table(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> pd.DataFrame:
    monitored = "Validation Jaccard" if analysis.results.task == SEGMENTATION else "Monitored figure"
    return pd.DataFrame(
        {
            "run": analysis.label(folder),
            "training_images": record.n_train,
            "validation_images": record.n_validation,
            "best_epoch": None if record.best_epoch is None else record.best_epoch + 1,
            monitored: record.val_score,
            "minutes": curves[folder.name]["seconds"].sum() / 60 if folder.name in curves else None,
            "folder": folder.name,
        }
        for folder, record in analysis.results.runs.items()
    )


def _parts(analysis: Analysis) -> pd.DataFrame:
    """A row per configuration and test set, and a column per class or attribute."""
    rows = analysis.design.stated
    summaries = [test.summary for row in rows.itertuples() if (test := analysis.results.test_of(row))]
    if (parts := pd.DataFrame(summaries).filter(regex="^(recall|jaccard)_")).empty:
        return parts
    parts = parts.set_axis(rows.index).rename(columns=lambda name: name.replace("_", " of ", 1))
    return parts.groupby([rows["configuration"], rows["test_set"]], sort=False).mean().reset_index()

"""The tables of a study's report, with the headings and formats in which they are shown."""

import pandas as pd

from lesion_agreement.reports.tables import Formats, interval_text, subgroups_table, with_intervals
from lesion_agreement.scoring.ceiling import ALL_ANNOTATORS
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.ceiling import Ceiling
from lesion_agreement.study.design import ALL_RUNS
from lesion_agreement.study.outcomes import UNTRAINED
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
_ANOVA = {
    "term": "Term",
    "df": "df",
    "ss": "SS",
    "f": "F",
    "error": "Tested against",
    "df_error": "Error df",
    "epsilon": "Epsilon",
    "p": "p",
}
_CEILING = {
    "configuration": "Configuration",
    "test_set": "Test set",
    "annotator": "Left out",
    "n_images": "Images",
    "human": "Annotator",
    "model": "Model",
    "difference": "Difference",
}


def formats(analysis: Analysis) -> Formats:
    """Return the format of each column that needs one, by its heading."""
    return {
        **dict.fromkeys([*_SHARES.values(), "This study"], share_text),
        **dict.fromkeys(["p", "Holm p", _by_replicate(analysis)], p_text),
        **dict.fromkeys(["F", "Epsilon"], ".2f"),
        **dict.fromkeys(["Error df", "Best epoch", "Minutes", "Replicates needed", "Images needed"], ".0f"),
        "SS": ".2e",
        "Difference": analysis.results.measure.signed,
        "Detectable": analysis.results.measure.size,
    }


def with_names(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """Print levels and test sets as the user calls them."""
    keys = {"Test set": "test_set", "Configuration": "", "Run": ""}
    named = {
        name: [renamed(analysis, cell, keys[name]) for cell in table[name]] for name in table.filter(keys)
    }
    return table.assign(**named)


def anova_table(analysis: Analysis, anova: pd.DataFrame) -> pd.DataFrame:
    headings = _ANOVA | {"p_by_seed": _by_replicate(analysis), "eta_squared": "η²"}
    return anova.filter(list(headings)).dropna(axis=1, how="all").rename(columns=headings)


def shares_table(anova: pd.DataFrame) -> pd.DataFrame:
    """Show the main effects, and the interactions that hold 1% of all variation or of the designable."""
    is_noise = anova["term"].map(lambda term: term.split(" * ")[0] in ("seed", REPLICATE, RESIDUAL))
    terms = anova[~is_noise.astype(bool)].sort_values("ss", ascending=False)
    large = (terms["eta_squared"] >= 0.01) | (terms["designable_share"] >= 0.01)
    shown = terms.loc[large | ~is_interaction(terms), ["term", *_SHARES]]
    return shown.dropna(axis=1, how="all").rename(columns=_SHARES | {"term": "Term"})


def published_table(analysis: Analysis) -> pd.DataFrame:
    if not analysis.results.repeats_the_paper:
        return pd.DataFrame()
    ours = analysis.anova_flat.set_index("term")
    rows = [(_SHARES[share], term, ours[share].get(term), text) for share, term, text in _PUBLISHED]
    return pd.DataFrame(rows, columns=["Measure", "Term", "This study", "Published"])


def contrasts_table(analysis: Analysis, contrasts: pd.DataFrame, in_parts: bool = False) -> pd.DataFrame:
    """Show the contrasts. `in_parts` shows each source of chance alone, and what one point would need."""
    results, noun = analysis.results, analysis.design.replicate

    def interval(over: str) -> pd.Series:
        return interval_text(contrasts[[f"{over}low", f"{over}high"]], results.measure.signed)

    shown = {
        "Factor": contrasts["factor"],
        "Contrast": [
            " vs ".join(renamed(analysis, side, factor) for side in sides)
            for factor, *sides in contrasts[["factor", "level", "reference"]].to_numpy()
        ],
        "Test set": contrasts["test_set"],
    }
    if set(contrasts["test_conditioning"]) != {"none"} and "by" not in contrasts:
        shown["Test masks"] = contrasts["test_conditioning"]
    if "by" in contrasts:
        shown |= {"Subgroup": contrasts["by"] + ": " + contrasts["subgroup"], "Images": contrasts["n_images"]}
    if in_parts:
        shown |= {f"Over {noun}s": interval("seeds_"), _by_replicate(analysis): contrasts["p_by_seed"]}
        shown |= {"Over images": interval("images_"), "Detectable": contrasts["detectable"]}
        shown |= {"Replicates needed": contrasts["seeds_needed"], "Images needed": contrasts["images_needed"]}
    else:
        shown |= {"Difference": contrasts["difference"], "95% interval": interval("")}
        shown |= {"Over images": interval("images_")} if contrasts["low"].isna().all() else {}
        clear = contrasts["established"].map({True: "yes", False: "no"}).where(contrasts["p"].notna())
        clear = clear.mask((contrasts["p_holm"] < ALPHA) & (clear == "no"), f"not by {noun}")
        shown |= {"Holm p": contrasts["p_holm"], "Beyond chance": clear}
    return pd.DataFrame(shown).dropna(axis=1, how="all")


def contrasts_text(analysis: Analysis) -> str:
    """Write the contrasts that the findings rest on, for a terminal."""
    table = with_names(analysis, contrasts_table(analysis, analysis.stated))
    styles = {"Difference": analysis.results.measure.signed, "Holm p": p_text}
    return table.to_string(index=False, na_rep="", formatters=styles)


def subgroup_means(analysis: Analysis) -> pd.DataFrame:
    if (rows := analysis.subgroups).empty:
        return rows
    rows = rows[(rows["configuration"] != ALL_RUNS) | (not analysis.design.factors.names)]
    shown = subgroups_table(rows, {analysis.results.outcome: ("Mean", analysis.results.measure.shown)})
    return pd.DataFrame({"Test set": rows["test_set"], "Configuration": rows["configuration"]}).join(shown)


def ceiling_tables(ceiling: Ceiling) -> dict[str, pd.DataFrame]:
    intervals = interval_text(ceiling.table[["low", "high"]], ceiling.measure.signed)
    shown = ceiling.table[list(_CEILING)].rename(columns=_CEILING).assign(**{"Over images": intervals})
    overall = shown["Left out"] == ALL_ANNOTATORS
    return {"ceiling": shown[overall].drop(columns="Left out"), "ceiling_by_annotator": shown[~overall]}


def means_table(analysis: Analysis) -> pd.DataFrame:
    """Return a row per configuration and a column per test set, the best on the first test set on top."""
    design, measure = analysis.design, analysis.results.measure
    means = analysis.comparison[analysis.comparison["outcome"] == analysis.results.outcome]
    means = means.sort_values(["test_set", "mean"], ascending=[True, measure.better == "lower"])
    means["cell"] = with_intervals(means[["mean", "low", "high"]], measure.shown)
    scores = means.pivot(index="configuration", columns="test_set")["cell"].loc[
        means["configuration"].unique()
    ]
    scores.columns = [f"On {test_set_name(analysis, name)}" for name in scores]
    runs = pd.Series(design.configurations).value_counts()
    if UNTRAINED in design.rows:
        before = design.stated.pivot_table(UNTRAINED, "configuration", "test_set")
        scores = scores.join(before.add_suffix(", untrained"))
    methods = [method_name(analysis, name) for name in scores.index]
    return pd.DataFrame({"Method": methods, "Runs": runs[scores.index]}).join(scores)


def runs_table(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> pd.DataFrame:
    monitored = "Validation Jaccard" if analysis.results.task == SEGMENTATION else "Monitored figure"
    table = pd.DataFrame(
        {
            "Run": analysis.label(folder),
            "Training images": record.n_train,
            "Validation images": record.n_validation,
            "Best epoch": None if record.best_epoch is None else record.best_epoch + 1,
            monitored: record.val_score,
            "Minutes": curves[folder.name]["seconds"].sum() / 60 if folder.name in curves else None,
            "Folder": folder.name,
        }
        for folder, record in analysis.results.runs.items()
    )
    return table.drop(columns=monitored) if len(table) and table[monitored].isna().all() else table


def _by_replicate(analysis: Analysis) -> str:
    return f"p by {analysis.design.replicate}"


def parts_table(analysis: Analysis) -> pd.DataFrame:
    """A row per configuration and test set, and a column per class or attribute."""
    rows = analysis.design.stated
    summaries = [test.summary for row in rows.itertuples() if (test := analysis.results.test_of(row))]
    if (parts := pd.DataFrame(summaries).filter(regex="^(recall|jaccard)_")).empty:
        return parts
    parts = parts.set_axis(rows.index).rename(columns=lambda name: name.replace("_", " of ", 1))
    means = parts.groupby([rows["configuration"], rows["test_set"]], sort=False).mean()
    return means.reset_index(names=["Configuration", "Test set"])

"""The two ANOVA tables of a design, with their effect sizes."""

from itertools import combinations
from math import nan, prod

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import NOT_DESIGNABLE
from lesion_agreement.study.statistics.split_plot import (
    NO_VARIATION,
    RESIDUAL,
    split_plot,
    strata,
    sum_of_squares,
    term_name,
)

PAPER_ORDER = 3
REPLICATE = "replicate"  # the blocks' term, where they are not seeds
_FIRST_COLUMNS = ["term", "stratum", "df", "ss", "f", "p", "eta_squared"]
_MAX_LIBRARY_CELLS = 300  # their time grows with the cube of this


def split_plot_anova(design: Design) -> pd.DataFrame:
    """`anova.csv`: each term against the error of its own stratum."""
    table = _with_effect_sizes(split_plot(design.model, design.scores), design)
    if design.replicate == "seed":
        return table
    return table.replace(
        {column: {r"^seed(?=$| \* )": REPLICATE} for column in ("term", "error")}, regex=True
    )


def flat_anova(design: Design) -> pd.DataFrame:
    """`anova_flat.csv`: the paper's table, up to third order and with every row taken as independent."""
    factors = [*design.factors.names, *design.test_factors]
    n_cells = prod(design.rows[factor].nunique() for factor in factors)
    cells = design.model.cells.shape[1] * design.scores[0].size
    noisy = sum_of_squares(design.model.residual, design.scores.reshape(len(design.runs), -1)) > 0
    if not factors or not noisy or cells < n_cells or cells > _MAX_LIBRARY_CELLS:
        table = _by_projection(design)
    elif np.ptp(design.model.replicates) == 0 and len(design.rows) >= 5:
        table = _by_pingouin(design, factors)
    else:
        table = _by_statsmodels(design, factors)

    order = table["term"].str.count(r" \* ") + 1
    is_error = (order > PAPER_ORDER) | (table["term"] == RESIDUAL)
    df_error, ss_error = table.loc[is_error, ["df", "ss"]].sum()
    table = table.loc[order[~is_error].sort_values(kind="stable").index]
    f = table["ss"] / table["df"] * (df_error / ss_error if ss_error > NO_VARIATION else nan)
    table = table.assign(f=f, p=fdtrc(table["df"].astype(float), df_error, f.astype(float))).reset_index(
        drop=True
    )
    if df_error:
        table.loc[len(table)] = [RESIDUAL, df_error, ss_error, nan, nan]
    return _with_effect_sizes(table.astype({"df": int}).assign(stratum="flat"), design)


def is_interaction(table: pd.DataFrame) -> pd.Series:
    return table["term"].map(lambda term: " * " in term).astype(bool)


def is_noise(table: pd.DataFrame) -> pd.Series:
    return table["term"].map(lambda term: term.split(" * ")[0] in ("seed", REPLICATE, RESIDUAL)).astype(bool)


def _by_pingouin(design: Design, factors: list[str]) -> pd.DataFrame:
    """Balanced. pingouin fits every order, and as the terms are orthogonal the highest can join the error."""
    import pingouin

    table = pingouin.anova(design.rows, dv="score", between=factors, detailed=True, effsize="n2")
    return pd.DataFrame({"term": [*table["Source"][:-1], RESIDUAL], "df": table["DF"], "ss": table["SS"]})


def _by_statsmodels(design: Design, factors: list[str]) -> pd.DataFrame:
    """Unequal replicates: the model must stop at third order before its sums of squares are taken."""
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    # A formula is run as code, so users' names stay out of it.
    names = {f"x{number}": factor for number, factor in enumerate(factors)}
    data = pd.DataFrame({code: design.rows[factor] for code, factor in names.items()})
    terms = [term for order in range(1, PAPER_ORDER + 1) for term in combinations(names, order)]
    fit = ols("y ~ " + " + ".join(map(":".join, terms)), data.assign(y=design.rows["score"])).fit()
    table = anova_lm(fit, typ=2).reset_index()
    shown = [term_name(tuple(names.get(code, code) for code in term.split(":"))) for term in table["index"]]
    return pd.DataFrame({"term": shown, "df": table["df"], "ss": table["sum_sq"]})


def _by_projection(design: Design) -> pd.DataFrame:
    """One replicate, nested factors or empty cells, where both libraries stop or miscount."""
    model, rows = design.model, []
    for within, values in strata(design.scores):
        terms = [term for term in model.terms if len(term) + len(within) <= PAPER_ORDER]
        for term in terms if within else terms[1:]:
            basis = model.effect(term, terms, [])
            rows.append(
                [term_name((*term, *within)), basis.shape[1] * values.shape[1], sum_of_squares(basis, values)]
            )
        fitted = model.span(terms)
        unexplained = np.square(values - fitted @ (fitted.T @ values)).sum()
        rows.append([RESIDUAL, (len(values) - fitted.shape[1]) * values.shape[1], unexplained])
    return pd.DataFrame([row for row in rows if row[1]], columns=["term", "df", "ss"]).astype({"term": str})


def _with_effect_sizes(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Eta squared, the share of the paper's designable variation, and main effects over the model's."""
    ss = table["ss"].astype(float)
    parts = [term.split(" * ") for term in table["term"]]
    designable = [len(p) <= PAPER_ORDER and not {*NOT_DESIGNABLE, RESIDUAL} & set(p) for p in parts]
    main = [is_designable and len(p) == 1 for is_designable, p in zip(designable, parts, strict=True)]

    def share(wanted: list[bool], of: float) -> pd.Series:
        return ss.where(np.array(wanted, dtype=bool)) / (of if of > NO_VARIATION else nan)

    table = table.assign(
        eta_squared=share([True] * len(ss), design.scores.var() * design.scores.size),
        designable_share=share(designable, ss[designable].sum()),
        relative_to_model=share(main, ss[table["term"] == "model"].sum()),
    )
    return table[[*_FIRST_COLUMNS, *table.columns.drop(_FIRST_COLUMNS)]]

"""What each block says of each measure, for effects across observers."""

from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise.learning._blocks.tables import BlockTables
from cuewise.learning._features.text import term_of, weight_measure

_OF_TEMPLATE = {"efficiency": "efficiency", "dot_product": "dot product"}


def measures(result: BlockTables) -> list[Measure]:
    terms = [*result.features, *result.options["covariates"]]
    if result.model.fit_intercept and not result.model.ordered:
        terms.append("intercept")
    found = [weight_measure(term) for term in terms]
    if not result.options["pool"]:
        found += [
            Measure(name, title=title) for name, title in _OF_TEMPLATE.items() if result.blocks[name].notna().any()
        ]
    return found


def cells(result: BlockTables, measure: str) -> list[Cell]:
    if measure in _OF_TEMPLATE:
        rows, confidence = result.blocks.dropna(subset=measure), result.options["confidence"]
        intervals = rows[[measure, f"{measure}_low", f"{measure}_high"]].to_numpy()
        evidence = [Gaussian.from_interval(estimate, low, high, confidence) for estimate, low, high in intervals]
        return list(map(Cell, rows["observer"], rows["block"], evidence))

    term = term_of(measure)
    rows = result.weights.rename(columns={"feature": "term"}) if term in result.features else result.covariates
    rows = rows[rows["term"] == term]
    if "measured" in rows:
        rows = rows[rows["measured"]]
    if result.options["pool"]:  # which has already tied the observers together, so it is their own fits that count
        if result._unpooled.empty:
            raise ValueError(
                "This pooled result was stored by a release that had no effects. Analyse its trials again."
            )
        rows = rows[["observer", "block", "term"]].merge(result._unpooled)
    return list(map(Cell, rows["observer"], rows["block"], map(Gaussian, rows["mean"], rows["sd"])))

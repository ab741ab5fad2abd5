"""What kind of model a fit chose, for a reader who is no statistician."""

from typing import Any

from ..estimators.base import LEARNED
from ..estimators.series.imputer import TimeSeriesImputer
from ..estimators.table.base import TableImputer
from ..models.forests import ForestCorrection
from ..models.mixture import MixtureModel
from ..models.stack import is_on_log_scale
from ..models.transformed import WithLevels
from ..wording import counted


def model_in_words(model: Any) -> str:
    """Return a sentence or three on how the values were predicted."""
    if not (isinstance(model, TableImputer) and model.penalty_ == LEARNED):
        how = "as far as the data called for" if model.penalty_ == LEARNED else "by a fixed rule"
        patterns = counted(model.rank_, "pattern")
        return (
            f"The model builds the values from {patterns} that the data share, each shrunk {how}."
        )
    if isinstance(model, TimeSeriesImputer) and model.dynamics_:
        times = "earlier times" if model.causal else "the times around it"
        sentence = f"Each gap is predicted from {times}, and from the rest of its row."
        periods = " and ".join(map(str, model.seasons_))
        return f"{sentence} The series repeat every {periods} steps." if periods else sentence
    if model.member_weights().get("the column means", 0) > 0.5:
        return "The columns say little about each other, so each fill is near its column's mean."
    fitted = model.fitted_.model.numbers.model
    heaviest = next(part for part in fitted.walk() if not part.parts)
    basis = "a few hidden factors that the columns share"
    if isinstance(heaviest, MixtureModel) and not heaviest.is_spiked:
        basis = "how the columns vary together"
        basis += " within groups of similar rows" * (len(heaviest.mixture.proportions) > 1)
    sentences = [f"Each gap is predicted from the rest of its row, mainly by {basis}."]
    if is_on_log_scale(fitted):
        sentences.append("Positive amounts are also compared by their ratios.")
    if any(isinstance(part, WithLevels | ForestCorrection) for part in fitted.walk()):
        sentences.append("The categories help to predict the numbers.")
    elif model.levels_:
        sentences.append("The categories did not help to predict the numbers.")
    return " ".join(sentences)

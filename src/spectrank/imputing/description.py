"""A fitted table model in words: a sentence for a paper's methods, and its members' weights."""

from ..models.angles import AngleCorrection
from ..models.forests import ForestCorrection
from ..models.linked import LinkedFactors
from ..models.mixture import MixtureModel
from ..models.model import Model
from ..models.stack import Stack, is_on_log_scale
from ..models.time.in_time import InTime
from ..models.transformed import WithLevels

_NEGLIGIBLE = 0.005  # Of the weight.


def list_members(model: Model) -> dict[str, float]:
    """Return the weight of each model that is averaged, by its name and heaviest first."""
    weights: dict[str, float] = {}
    for name, weight in _weigh_members(model):
        weights[name] = weights.get(name, 0.0) + weight
    heavy = [name for name in weights if weights[name] > _NEGLIGIBLE]
    return {name: weights[name] for name in sorted(heavy, key=lambda name: -weights[name])}


def _weigh_members(model: Model) -> list[tuple[str, float]]:
    if isinstance(model, InTime):
        names = [*(member.name for member in model.series), "each row alone"]
        return list(zip(names, model.weights.mean(axis=1).tolist(), strict=True))
    if isinstance(model, Stack):
        pairs = zip(model.members, model.mean_weights.tolist(), strict=True)
        members = [(member.name, weight) for member, weight in pairs]
        return [*members, ("the column means", 1 - float(model.mean_weights.sum()))]
    if isinstance(model, ForestCorrection | AngleCorrection):
        return _weigh_members(model.model)
    return [(model.name, 1.0)]


def describe_model(model: Model) -> str:
    """Return what a learned model is, as a phrase that follows "filled from"."""
    parts = list(model.walk())
    members = list_members(model)
    if isinstance(model, InTime):
        average = f"a weighted average of {len(members)} models in time, led by "
        return average * (len(members) > 1) + next(iter(members))
    if list(members) == ["the column means"]:
        return "the column means"
    leaves = [part for part in parts if not part.parts and not isinstance(part, Stack)]
    phrase = leaves[0].name
    if len(members) > 1:
        families = dict.fromkeys(map(_name_family, leaves))
        phrase = f"a weighted average of {' and '.join(families)}"
    features = {
        "amounts on a log scale": is_on_log_scale(model),
        "the categories as predictors": any(isinstance(part, WithLevels) for part in parts),
        "a correction by random forests": any(isinstance(x, ForestCorrection) for x in parts),
        "angles on their circles": any(isinstance(part, AngleCorrection) for part in parts),
    }
    present = [words for words in features if features[words]]
    return f"{phrase}, with {' and '.join(present)}" if present else phrase


def _name_family(model: Model) -> str:
    if isinstance(model, MixtureModel) and not model.is_spiked:
        return "Gaussian and Student mixtures"
    if isinstance(model, LinkedFactors):
        return "a generalised factor model"
    return "factor models" if "factor" in model.name else model.name

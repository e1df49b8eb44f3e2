"""The one typed model of an index's settings, shared by every interface and the manifest."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mngs_core.errors import UsageError

PRESETS = {
    "classic": ("gist", "hog", "lbp", "color"),
    "compact": ("gist256", "hog576", "lbp256", "color96"),
}
VIEW_NAMES = (*PRESETS["classic"], *PRESETS["compact"], "pixels")

MAX_RANK = 1024
MAX_COMPONENTS = 4096


class Settings(BaseModel):
    """What shapes an index. ``None`` leaves a size to be chosen from the data."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    views: tuple[str, ...] = PRESETS["classic"]
    weights: dict[str, Annotated[float, Field(ge=0)]] | str | None = None
    """Each view's share of S, W and the score; or ``labels:COLUMN``, to fit them to labels."""
    model: Literal["mngs", "lrntf"] = "mngs"
    rank: Annotated[int, Field(ge=1, le=MAX_RANK)] | None = None
    """D, the length of a code."""
    components: Annotated[int, Field(ge=1, le=MAX_COMPONENTS)] | None = None
    """K, the Gaussian components."""
    clusters: Annotated[int, Field(ge=1, le=MAX_COMPONENTS)] | None = None
    """C, the groups that the components are merged into."""
    graph_weight: Annotated[float, Field(ge=0)] = 0.15
    """Alpha of eq. 13."""
    orthogonality_weight: Annotated[float, Field(ge=0)] = 0.325
    """Beta of eq. 13."""
    solver: Literal["fast", "multiplicative"] = "fast"
    paper: bool = False
    """Follow the MNGS paper to the letter, wherever the defaults depart from it."""
    fit_size: Annotated[int, Field(ge=1)] | Literal["all"] = 10_000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @field_validator("views", mode="before")
    @classmethod
    def _expand_views(cls, value: Any) -> tuple[str, ...]:
        words = value.split(",") if isinstance(value, str) else value
        if not isinstance(words, list | tuple):
            raise ValueError("give a preset or a list of views")
        words = [word for word in (str(word).strip().lower() for word in words) if word]
        names = {name for word in words for name in PRESETS.get(word, (word,))}
        unknown = sorted(names.difference(VIEW_NAMES))
        if unknown or not names:
            found = f"unknown view {unknown[0]!r}" if unknown else "no view is named"
            raise ValueError(f"{found}; choose from {', '.join((*PRESETS, *VIEW_NAMES))}")
        return tuple(name for name in VIEW_NAMES if name in names)

    @field_validator("weights", mode="before")
    @classmethod
    def _parse_weights(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.startswith("labels:"):
            return parse_weights(value)
        return value

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.clusters and self.components and self.clusters > self.components:
            raise ValueError(
                f"clusters ({self.clusters}) cannot exceed components ({self.components}), "
                "of which they are made"
            )
        return self

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """These settings with some replaced; an impossible value raises `UsageError`."""
        try:
            return Settings.model_validate({**self.model_dump(), **changes})
        except ValidationError as error:
            raise UsageError(explain(error)) from None


def parse_weights(text: str) -> dict[str, float]:
    """``color=3,gist=1`` as a mapping."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    try:
        weights = {name.strip(): float(number) for name, _, number in pairs}
    except ValueError:
        weights = {}
    if not weights or "" in weights:
        raise UsageError(f"write weights as color=3,gist=1, not {text!r}")
    return weights


def explain(error: ValidationError) -> str:
    """The first problem of a failed validation, as one line that starts with its key."""
    problem = error.errors()[0]
    # Pydantic adds the branch of a union, such as "constrained-int", to the location.
    keys = [str(key) for key in problem["loc"] if not str(key).startswith(("constrained-", "lit"))]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "unknown key"
    elif problem["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {problem['input']!r}"
    return f"{'.'.join(keys)}: {message}" if keys else message

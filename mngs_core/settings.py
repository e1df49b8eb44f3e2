"""The one typed model of an index's settings, shared by every interface and the manifest."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from mngs_core.errors import UsageError

PRESETS = {
    "classic": ("gist", "hog", "lbp", "color"),
    "compact": ("gist256", "hog576", "lbp256", "color96"),
}
VIEW_NAMES = (*PRESETS["classic"], *PRESETS["compact"], "pixels")

AUTO = "auto"
"""Stands for `SEMANTIC_VIEWS` or `LIGHT_VIEWS`, which a run chooses between."""
LIGHT, STUDENT = "light", "mobilenet"
MODELS = {
    "dinov2": "hf:facebook/dinov2-small",
    "dinov2-fast": "hf:facebook/dinov2-small@112",
    "siglip": "hf:google/siglip-base-patch16-224",
    STUDENT: "hf:timm/mobilenetv4_conv_small.e2400_r224_in1k",
    LIGHT: "hf:facebook/dinov2-small",  # as predicted from the student
}
SEMANTIC_VIEWS, LIGHT_VIEWS = ("dinov2",), (LIGHT, STUDENT)
LEARNED_PRESETS = {
    AUTO: (*PRESETS["classic"], AUTO),
    LIGHT: (*PRESETS["classic"], *LIGHT_VIEWS),
    "semantic": (*PRESETS["classic"], *SEMANTIC_VIEWS),
    "semantic-fast": (*PRESETS["classic"], "dinov2-fast"),
    "text": (*PRESETS["classic"], "siglip"),
}
MIN_SIDE, MAX_SIDE = 16, 2048
_MODEL = re.compile(r"hf:(.*?)(?:@([0-9]+))?", re.DOTALL)

MAX_RANK = 1024
MAX_COMPONENTS = 4096


class Settings(BaseModel):
    """The settings of an index. ``None`` leaves a size to be chosen from the data."""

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
    def _expand_views(cls, value: Any, info: ValidationInfo) -> tuple[str, ...]:
        words = value.split(",") if isinstance(value, str) else value
        if not isinstance(words, list | tuple):
            raise ValueError("give a preset or a list of views")
        folder = (info.context or {}).get("folder")
        words = [word for word in (str(word).strip() for word in words) if word]
        names = {name for word in words for name in _view_names(word, folder)}
        if not names:
            raise ValueError(
                f"no view is named; choose from {', '.join(PRESETS | LEARNED_PRESETS)}"
            )
        return (*(name for name in VIEW_NAMES if name in names), *sorted(names - {*VIEW_NAMES}))

    @field_validator("fit_size", mode="wrap")
    @classmethod
    def _name_fit_sizes(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f"give a whole number of 1 or more, or all, not {value!r}") from None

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

    def without_auto(self) -> Settings:
        return self.model_copy(update={"views": tuple(one for one in self.views if one != AUTO)})

    def changed(self, changes: Mapping[str, Any]) -> Settings:
        """Return these settings with some replaced; an impossible value raises `UsageError`."""
        try:
            values = {**self.model_dump(), **changes}
            context = {"folder": os.curdir} if "views" in changes else None
            return Settings.model_validate(values, context=context)
        except ValidationError as error:
            raise UsageError(explain(error)) from None


def settings_for_run(stored: Settings | None, changes: Mapping[str, Any]) -> Settings:
    """Apply a run's changes to an index's settings, or to those that a new index starts with."""
    if stored is None and "views" not in changes and not changes.get("paper"):
        changes = {**changes, "views": os.environ.get("MNGS_VIEWS") or AUTO}
    settings = (stored or Settings()).changed(changes)
    if settings.paper:  # the paper's system has no learned view, unless one is named
        return settings.without_auto()
    return settings


def model_of(view: str) -> tuple[str, int | None]:
    """Return a model view's Hub name or folder, and its input size if one is given."""
    parts = _MODEL.fullmatch(MODELS.get(view, view))
    assert parts, f"{view} is no model"
    return parts[1], int(parts[2]) if parts[2] else None


def vectors_of(view: str) -> str | None:
    """Return the file of a ``vectors:FILE`` view, or None for any other view."""
    return view.removeprefix("vectors:") if view.startswith("vectors:") else None


def _view_names(word: str, folder: str | os.PathLike[str] | None) -> tuple[str, ...]:
    """Expand one word into view names. Paths start from `folder`; a stored name has none."""

    def place(path: str) -> str:
        return os.path.abspath(os.path.join(folder or "", os.path.expanduser(path)))

    kind, _, target = word.partition(":")
    kind, presets = kind.lower(), PRESETS | LEARNED_PRESETS
    if kind == "vectors" and target:
        return (f"vectors:{place(target) if folder else target}",)
    if kind == "hf" and target:
        model, side = model_of(f"hf:{target}")
        if side is not None and not MIN_SIDE <= side <= MAX_SIDE:
            raise ValueError(f"a model's input size is {MIN_SIDE} to {MAX_SIDE} pixels, not {side}")
        if folder and (model.startswith((".", "~", "/")) or os.path.isdir(place(model))):
            model = place(model)
        return (f"hf:{model}@{side}" if side else f"hf:{model}",)
    if word.lower() in (*presets, *VIEW_NAMES, *MODELS):
        return presets.get(kind, (kind,))
    if folder and os.path.isfile(place(word)):
        return _view_names(f"vectors:{word}", folder)
    if "/" in word or (folder and os.path.isdir(place(word))):
        return _view_names(f"hf:{word}", folder)
    choices = ", ".join(dict.fromkeys((*presets, *VIEW_NAMES, *MODELS, "hf:NAME", "vectors:FILE")))
    raise ValueError(f"unknown view {word!r}; choose from {choices}")


def parse_weights(text: str) -> dict[str, float]:
    """Parse ``color=3,gist=1`` into a mapping."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    try:
        weights = {name.strip(): float(number) for name, _, number in pairs}
    except ValueError:
        weights = {}
    if not weights or "" in weights:
        raise UsageError(f"write weights as color=3,gist=1, not {text!r}")
    return weights


def explain(error: ValidationError) -> str:
    """Return the first problem of a failed validation, as one line that starts with its key."""
    problem = error.errors()[0]
    # Pydantic adds the branch of a union, such as "constrained-int", to the location.
    keys = [str(key) for key in problem["loc"] if not str(key).startswith(("constrained-", "lit"))]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "unknown key"
    elif problem["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {problem['input']!r}"
    return f"{'.'.join(keys)}: {message}" if keys else message

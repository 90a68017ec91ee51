"""The fields that every task has, and the types that a task's own fields are built from."""

import json
import math
import re
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, HttpUrl

from restora.limits import Limits

NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"  # The pattern for names of galleries, models and metadata.
MAX_METADATA = 16
MAX_URL = 1200


def keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def known_keys(value: Any, model: type[BaseModel], example: str) -> Any:
    """Refuse JSON that is not an object of `model`'s keys, in words that name the keys."""
    if not isinstance(value, dict):
        raise ValueError(f"this must be a JSON object, such as {example}")
    for key in value.keys() - model.model_fields.keys():
        raise ValueError(f"the key {key[:60]!r} is not one of {', '.join(model.model_fields)}")
    return value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("this must be a number")
    return value


def _lowercase_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object, with its keys in lower case."""
    folded = {keyword(key): value for key, value in pairs}
    if len(folded) < len(pairs):
        raise ValueError("a key is there twice")
    return folded


def _json(value: Any, fold: bool = True) -> Any:
    if not isinstance(value, str | bytes):
        return value
    try:
        # As bytes, the text may have a byte-order mark.
        return json.loads(
            value.encode() if isinstance(value, str) else value,
            object_pairs_hook=_lowercase_keys if fold else None,
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not valid JSON ({error})") from error


def _metadata(value: Any) -> Any:
    pairs = value.items() if isinstance(value, dict) else [("", None)] * (value is not None)
    if len(pairs) > MAX_METADATA or not all(
        re.fullmatch(NAME, name)
        and isinstance(item, str | int | float)
        and len(str(item).encode()) <= 256
        and (not isinstance(item, float) or math.isfinite(item))
        for name, item in pairs
    ):
        raise ValueError(
            f'this must be a JSON object such as {{"batch": "may"}}, with up to {MAX_METADATA} names (letters, digits, '
            "'.', '_', '-'), each with a number, true, false or text of up to 256 bytes"
        )
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Keyword = BeforeValidator(keyword)  # For a choice among words, typed in any letter case.
FromJson = BeforeValidator(_json)  # For a field that comes as JSON text or a JSON file.
FromJsonAsTyped = BeforeValidator(partial(_json, fold=False))  # The same, with the case of its keys kept.
KeepLocation = Annotated[bool, Field(description="Whether the result keeps the place where it was taken.")]
MaxSide = Annotated[
    int | None,
    Field(
        ge=16, le=1_000_000, description="The result's longer side at most. The work is done at that size."
    ),
]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Params(Strict):
    """A task's fields other than its files."""

    webhook: HttpUrl | None = Field(None, description="A URL to post the job to when it ends.")
    metadata: Annotated[dict[str, Any] | None, BeforeValidator(_metadata), FromJsonAsTyped] = Field(
        None, description="Your own labels, as a JSON object. Jobs can be listed and cancelled by them."
    )
    output_url: str | None = Field(
        None, max_length=MAX_URL, description="Where the result goes: s3://bucket/key."
    )
    overwrite: bool = Field(False, description="Whether the result may replace an object at output_url.")

    def check(self, width: int, height: int, limits: Limits) -> None:
        """Refuse values that do not suit an input of this size."""


# These control the job, and do not affect the result's pixels.
SERVICE_FIELDS = frozenset(Params.model_fields)

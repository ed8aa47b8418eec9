"""Reading format 1, as the records of format 2."""

import math
from typing import Any

from ..features.levels import FIRST_SPELLING
from ..features.schema import Schema
from ..features.term import UNKNOWN_NULL_SHARE
from .container import Content


def _term(kind: str, name: str, had_nulls: bool, **fields: Any) -> dict[str, Any]:
    return {"kind": kind, "column": name, "null_share": UNKNOWN_NULL_SHARE * had_nulls, **fields}


def _schema(old: dict[str, Any]) -> dict[str, Any]:
    terms = [
        _term(
            "number",
            c["name"],
            bool(c["flagged"]),
            means=c["means"],
            flagged=c["flagged"],
            is_list=c["width"] is not None,
            is_time=c["is_time"],
        )
        for c in old["numbers"]
    ]
    terms += [_term("vector", c["name"], False, size=c["width"]) for c in old["vectors"]]
    spelling = {"spelling": FIRST_SPELLING}
    terms += [
        _term("hashed", name, True, bits=old["hash_bits"], **spelling) for name in old["hashed"]
    ]
    terms += [
        _term(
            "category",
            c["name"],
            None in c["levels"],
            levels=c["levels"],
            value_type=c["kind"],
            **spelling,
        )
        for c in old["categories"]
    ]
    if old["named"]:
        order = {name: position for position, name in enumerate(old["offered"])}
        terms.sort(key=lambda term: order[term["column"]])
    first_level = old["width"] - sum(len(c["slots"]) for c in old["categories"])
    return {
        "terms": terms,
        "inputs": old["offered"],
        "named": old["named"],
        "missing": old["missing"],
        "left_out": old["left_out"],
        "matrix_width": 0 if terms else old["width"],
        "from_text": False,
        "rows": 0,
        "level_order": {
            c["name"]: [s - first_level for s in c["slots"]] for c in old["categories"]
        },
    }


def _state(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    scalars = header["scalars"]
    state = dict(zip(("passes", "steps", "updates"), header["counters"], strict=True))
    state["plateau"] = {"best": scalars.get("best", math.inf), "stalls": scalars.get("stalls", 0)}
    state["witness_class"] = header["witness_class"]
    if "columns" in arrays:
        state["moments"] = {"weight": scalars["weight"], "rows": scalars["rows"]}
    if "iterate:lag" in arrays:
        state["iterates"] = {"kind": "lagged"}
    elif "iterate:average" in arrays:
        state["iterates"] = {"kind": "averaged"}
    elif "iterate:origin" in arrays:
        state["iterates"] = {**scalars, "kind": "descent", "max_rate": scalars["most_rate"]}
    return state


def upgraded(content: Content) -> Content:
    header, arrays, _ = content
    arrays = {name.replace(":slope", ":gradient"): array for name, array in arrays.items()}
    return Content(
        {**header, "schema": _schema(header["encoding"]), "state": _state(header, arrays)}, arrays
    )


def as_fingerprinted(content: Content, schema: Schema) -> dict[str, Any]:
    """Return the columns as a checkpoint digested them: before training had added their means."""
    old, unknown = content.header["encoding"], {t.column for t in schema.terms if t.lacks_means}
    numbers = [
        {**c, "means": [None] * len(c["means"])} if c["name"] in unknown else c
        for c in old["numbers"]
    ]
    return {**old, "numbers": numbers}


def batch_bytes(memory_limit: int) -> int:
    """Return the size of the batches that a checkpoint was made from."""
    return min(max(memory_limit // 32, 2**20), 2**23)

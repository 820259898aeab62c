"""The record of what made an index's fingerprints: versions, parameters and models."""

import io
import json

import numpy as np

from cliptrace.errors import StoreError, UsageError
from cliptrace.protocol import Kind, Model
from cliptrace.store.catalog import Catalog


def recorded_model(catalog: Catalog, kind: Kind) -> Model | None:
    """The model that the index uses for a kind, or None if it has never stored that kind."""
    rows = catalog.query("SELECT version, parameters, model FROM kinds WHERE name = ?", kind.name)
    if not rows:
        return None
    version, parameters, model = rows[0]
    if (version, json.loads(parameters)) != (kind.version, kind.parameters):
        raise StoreError(
            f"the index at {catalog.folder} holds {kind.name} fingerprints of version {version} "
            f"made with {parameters}, which this cliptrace cannot read"
        )
    with np.load(io.BytesIO(model), allow_pickle=False) as arrays:
        return dict(arrays)


def record(catalog: Catalog, kind: Kind, model: Model | None = None) -> None:
    """Fix the model for a kind: this one, or else the shipped one. It can never change."""
    if model is None and recorded_model(catalog, kind) is not None:
        return
    with catalog.transaction(write=True):
        known = recorded_model(catalog, kind)
        if known is None:
            packed = io.BytesIO()
            arrays = kind.shipped_model() if model is None else model
            np.savez_compressed(packed, allow_pickle=False, **arrays)
            values = kind.name, kind.version, json.dumps(kind.parameters), packed.getvalue()
            catalog.query("INSERT INTO kinds VALUES (?, ?, ?, ?)", *values)
        elif model is not None and not _same(known, model):
            raise UsageError(
                f"the index at {catalog.folder} made its {kind.name} fingerprints with another "
                "model; use a new index"
            )


def _same(a: Model, b: Model) -> bool:
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)

"""A forecast as one Parquet file, and an account as JSON. Neither holds a feature, a label or a key in the clear."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dre.decisions import Predictions
from dre.errors import InputError
from dre.pipeline.accounts import Account
from dre.pipeline.forecasts import Forecast
from dre.pipeline.goal import Goal
from dre.pipeline.identity import NO_KEY, Identity

FILE = "predictions.parquet"
# Raise this whenever a column, a field or the hash of a row changes.
FORMAT = 1


def save_forecast(forecast: Forecast, file: Path) -> None:
    assert forecast.identity is not None and forecast.hashes is not None
    columns, classes = {"row": forecast.hashes, "weight": forecast.weight}, {}
    for whose, said in forecast.said.items():
        columns[whose], classes[whose] = said.values, None if said.classes is None else said.classes.tolist()
        if said.probabilities is not None:
            columns |= {f"{whose}_{place}": chances for place, chances in enumerate(said.probabilities.T)}
    # In the order of the hashes, so that not even a row's place says which it is.
    table = pd.DataFrame(columns)[forecast.hashes != NO_KEY].sort_values("row")
    goal, identity = asdict(forecast.goal), asdict(forecast.identity)
    table.attrs = {"format": FORMAT, "goal": goal, "identity": identity, "classes": classes}
    table.to_parquet(file, index=False, compression="zstd")


def load_forecast(file: str | Path) -> Forecast:
    table = pd.read_parquet(file)
    about, said = _current(table.attrs), {}
    for whose, classes in about["classes"].items():
        chances = table.filter(like=f"{whose}_").to_numpy()
        known = None if classes is None else np.array(classes)
        said[whose] = Predictions(table[whose].to_numpy(), chances if chances.size else None, known)
    identity = Identity(**about["identity"])
    return Forecast(Goal(**about["goal"]), table.weight.to_numpy(), said, identity, table.row.to_numpy())


def account_text(account: Account) -> str:
    return json.dumps({"format": FORMAT, **asdict(account)})


def read_account(text: str) -> Account:
    return Account(**_current(json.loads(text)))


def _current(values: dict) -> dict[str, Any]:
    if (found := values.get("format")) != FORMAT:
        raise InputError(f"It was kept in format {found}, and this dre reads format {FORMAT}.")
    return {name: value for name, value in values.items() if name != "format"}

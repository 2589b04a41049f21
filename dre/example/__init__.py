"""The bundled example: flights that left New York in 2013. See README.md beside this file for the credit.

The source is 6,000 flights of all airlines, the target 6,000 other flights of United. It was picked to show the effect.
"""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

SOURCE = Path(__file__).with_name("source.parquet")
TARGET = Path(__file__).with_name("target.parquet")
LABEL = "air_time"


def load() -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The source and the target. Both hold the label, so that an estimate can be checked."""
    import pandas as pd

    return pd.read_parquet(SOURCE), pd.read_parquet(TARGET)

import io
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import wgi
from wgi.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(
            io.StringIO(self.out), dtype={"bag": str, "prediction": str}, keep_default_na=False
        )


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = wgi.datasets.make_bags(60, n_features=3, bag_size=(3, 9), informative_share=0.5, separation=4)
    ids = np.array(["007", "7", "=1+1", "[red]a_$b$", *(f"b{i}" for i in range(56))])
    wgi.write(replace(data, ids=ids, labels=np.where(data.labels, "[b]$\\x$", "None")), "data.csv")
    return lambda line: Outcome(run(line.split()), *capsys.readouterr())

"""`wgi explain`."""

import wgi
from wgi.cli import options
from wgi.cli.model_commands import Model, Output, data_for
from wgi.cli.options import Data, Json, ReadOptions
from wgi.cli.output import emit_rows


def explain(
    model_file: Model, data: Data, output: Output = None, as_json: Json = False, *, reading: ReadOptions
) -> None:
    """Write CSV with a row an instance: its weight and, where the score is a sum, its share of the score."""
    from wgi.methods.prediction import explanation_tables

    options.check_table_output(output, reading, model_file, data)
    model = wgi.load(model_file)
    emit_rows(explanation_tables(model, data_for(model, data, reading)), output, as_json)

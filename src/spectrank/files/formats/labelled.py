"""Stata, SPSS and SAS files, whose codes have labels, and some of which are declared missing."""

import io
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...tables.kinds import Category
from ...tables.text.spellings import NUMERAL
from ..source import Source, damaged
from .grid import Body, Change, Grid

PROGRAMS = {"dta": "Stata", "sav": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
"""These are the programs, by the kinds of their files."""

_STATA = 14  # The first release with Unicode. Later formats are only for very wide tables.


class LabelledGrid(Grid):
    """A data set, in which a column of labelled codes is a dictionary of their labels."""

    def __init__(self, source: Source) -> None:
        self.kind, self.description = source.kind, PROGRAMS[source.kind]
        self.facts = {"format": source.kind}
        self._source = source
        about = self._read(metadataonly=True)[1]
        count = about.number_columns
        source.limits.check(source.name, columns=count, cells=count * (about.number_rows or 0))
        values, self._about = self._read()
        self.names = list(values)
        if not self.names:
            raise ValueError(f"{source.name} has no columns")
        self._codes = {name: self._list_codes(name, own) for name, own in values.items()}
        self.categories = {name: Category() for name in self.names if self._codes[name]}
        self._columns = [self._to_arrow(name, own) for name, own in values.items()]

    def _read(self, **options: bool) -> tuple[dict[str, list[Any]], Any]:
        """Return the columns and their metadata. By default, a declared missing code is None."""
        try:
            import pyreadstat
        except ImportError:
            raise ValueError(
                f"{self._source.name} is a {self.description} file, which needs an extra: pip "
                "install 'spectrank[stat]'"
            ) from None
        read = getattr(pyreadstat, f"read_{self.kind}")
        try:
            return read(io.BytesIO(self._source.data), output_format="dict", **options)
        except (
            pyreadstat.ReadstatError,
            pyreadstat.PyreadstatError,
            UnicodeError,
            OverflowError,
        ) as error:
            raise damaged(self._source.name, error) from None

    def _list_codes(self, name: str, values: list[Any]) -> dict[str, Any]:
        """Return a column's codes in order, by their labels, or none unless most have one."""
        labels = self._about.variable_value_labels.get(name, {})
        present = set(values) - {None, ""} if labels else set()
        if 2 * len(present & labels.keys()) <= len(present):
            return {}  # Only the ends of a scale are named, or a code such as 99.
        words = {code: labels.get(code, "").strip() or _spell(code) for code in sorted(present)}
        counts = Counter(words.values())
        return {x if counts[x] == 1 else f"{x} ({_spell(code)})": code for code, x in words.items()}

    def _to_arrow(self, name: str, values: list[Any]) -> Any:
        if not (codes := self._codes[name]):
            cells = pa.array(values)
            return cells.cast(pa.float64()) if pa.types.is_null(cells.type) else cells
        places = {code: at for at, code in enumerate(codes.values())}
        indices = pa.array(list(map(places.get, values)), pa.int32())
        is_ordered = self._about.variable_measure.get(name) == "ordinal"
        return pa.DictionaryArray.from_arrays(indices, list(codes), ordered=is_ordered)

    def body(self, first: int, width: int) -> Body:
        return Body(self._columns, np.arange(len(self._columns[0])))

    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        values, about = self._read(user_missing=True, disable_datetime_conversion=True)
        for change in changes:
            if change.title is not None:
                values[change.title] = change.values.tolist()
                continue
            name = self.names[change.column]
            for row, item in zip(body.rows[change.positions], self._store(change), strict=True):
                values[name][row] = item
        return _write(self.kind, values, about)

    def _store(self, change: Change) -> list[Any]:
        """Return a change's cells as the file holds them."""
        name = self.names[change.column]
        kind = self._about.readstat_variable_types[name]
        labels = self._about.variable_value_labels.get(name, {})
        codes = {label: code for code, label in labels.items()} | self._codes[name]
        if kind == "string":
            return [codes.get(text, text) for text in change.texts().to_pylist()]
        numbers = change.values
        if change.levels is not None:
            levels = [codes.get(level, level) for level in change.levels.to_pylist()]
            for level in (x for x in levels if isinstance(x, str) and not NUMERAL.fullmatch(x)):
                raise ValueError(f"{self._source.name}, column {name!r}: {level!r} has no code")
            numbers = np.array(levels, float)
        return (
            numbers.astype(int) if "int" in kind and not (numbers % 1).any() else numbers
        ).tolist()


def _spell(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def _write(kind: str, values: dict[str, list[Any]], about: Any) -> bytes:
    """Return a file of these columns, with the labels, formats and missing codes of another."""
    import pandas as pd
    import pyreadstat

    def to_series(name: str) -> Any:
        kinds = set(map(type, values[name])) - {type(None)}
        if name in about.missing_user_values:  # Stata's own codes are letters among the numbers.
            is_whole = float not in kinds
            return pd.Series(
                [x if is_whole or not isinstance(x, int) else float(x) for x in values[name]],
                dtype=object,
            )
        return pd.Series(
            values[name], dtype=object if str in kinds else "Int32" if kinds == {int} else float
        )

    frame = pd.DataFrame({name: to_series(name) for name in values})
    options = {
        "file_label": about.file_label or "",
        "column_labels": {name: x for name, x in about.column_names_to_labels.items() if x},
        "variable_value_labels": about.variable_value_labels,
        "variable_format": about.original_variable_types,
    }
    if kind == "dta":
        options |= {"version": _STATA, "missing_user_values": about.missing_user_values}
    else:
        options |= {
            "note": about.notes or None,
            "missing_ranges": {
                name: [x["lo"] if x["lo"] == x["hi"] else x for x in ranges]
                for name, ranges in about.missing_ranges.items()
            },
            "variable_display_width": about.variable_display_width,
            "variable_measure": about.variable_measure,
            "row_compress": True,
        }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        try:
            getattr(pyreadstat, f"write_{kind}")(frame, path, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            problem = f"cannot write the table as {PROGRAMS[kind]} ({error})"
            raise ValueError(f"{problem}; name the output .parquet or .csv") from None
        return path.read_bytes()

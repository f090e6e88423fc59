"""Lines that start with `%` or `#`. A bag's id or a header may start so too, and must not be lost."""

import csv
import re
from dataclasses import dataclass

from wgi.io.options import Options
from wgi.io.tables.cells import looks_numeric
from wgi.io.tables.columns import names_a_role

_MARK = re.compile(r" *[%#]+")


def is_marked(line: str) -> bool:
    return _MARK.match(line) is not None


@dataclass(frozen=True)
class Comments:
    """For a table of `width` columns."""

    separator: str
    width: int

    def removed(self, text: str) -> str:
        """`text` with an empty line for each comment."""
        if "#" not in text and "%" not in text:
            return text
        lines, in_cell = text.split("\n"), False
        for number, line in enumerate(lines):
            if not in_cell and self._is_comment(line):
                lines[number] = ""
            else:
                in_cell ^= bool(line.count('"') % 2)
        return "\n".join(lines)

    def _is_comment(self, line: str) -> bool:
        if not (mark := _MARK.match(line)):
            return False
        cells, is_prose = self._cells(line), line[mark.end() : mark.end() + 1] in ("", " ")
        if self.separator == " ":
            return is_prose or len(cells) != self.width
        if is_prose:
            return len(cells) != self.width or not any(map(looks_numeric, cells[1:]))
        return not any(cells[1:])

    def _cells(self, line: str) -> list[str]:
        try:
            row = next(csv.reader([line.strip(" \n")], delimiter=self.separator, skipinitialspace=True), [])
        except csv.Error:
            return []
        return [cell.strip() for cell in row]

    def as_header(self, comment: str, below: str, options: Options) -> str | None:
        """The last comment above a table, if it is the header, as `numpy.savetxt` writes one."""
        header = _MARK.sub("", comment, count=1).lstrip() if self.separator == " " else comment
        names, first = self._cells(header), self._cells(below)
        has_numbers = any(map(looks_numeric, first))
        if len(names) != self.width or (names_a_role(first, options) and not has_numbers):
            return None
        if any(map(looks_numeric, names)):
            return None
        # Between spaces, any sentence of the right length would pass for names.
        is_header = names_a_role(names, options) or (has_numbers and self.separator != " " and self.width > 1)
        return header if is_header else None

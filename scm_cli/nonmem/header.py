"""Compares a data file's header with `$INPUT`. NONMEM goes by position alone, and never looks."""

from collections.abc import Collection
from itertools import takewhile

from scm_cli.errors import InputError
from scm_cli.nonmem.data_spec import DataSpec
from scm_cli.nonmem.dataset import records
from scm_cli.nonmem.numbers import read_number


def check_header(spec: DataSpec, text: str, covariates: Collection[str] = ()) -> list[str]:
    """Notes on columns that are headed otherwise. Where two have changed places, or a covariate's has, an error."""
    known = {name for column in spec.columns for name in column.names}
    rows = list(records(spec, text))
    number, header, notes = 0, [""], []
    for line, heading, _ in takewhile(lambda row: not row[2], rows):
        words = [word.strip().lstrip("#@").strip().upper() for word in heading.split("," if "," in heading else None)]
        if len(known.intersection(words)) > max(len(known.intersection(header)), 1):
            number, header = line, words
    for index, (column, heading) in enumerate(zip(spec.columns, [*header, *[""] * len(spec.columns)], strict=False)):
        if column.dropped or heading in column.names:
            continue
        places = [header.index(name) + 1 for name in column.names if name in header]
        taken = heading in spec.labels
        if places or taken:
            name, where = column.names[0], f"{spec.path}:{number}"
            found = f"$INPUT reads column {index + 1} as {name}, but it is headed {heading or 'by nothing'}"
            found += f"; {name} heads column {places[0]}" if places else ""
            if (places and taken) or set(column.names) & set(covariates):
                raise InputError(
                    where, found, "Put $INPUT in the file's order; or, if this is meant, change the header."
                )
            notes.append(f"{where}: {found}")
    width = len(spec.columns)
    for line, _, items in rows if len(header) == width else ():
        if any(items[width:]) and read_number(items[width]) is not None:
            found = f"this row has more items than the header's {width}"
            raise InputError(
                f"{spec.path}:{line}", found, "Look for a decimal comma, or a blank or comma inside an item."
            )
    return notes

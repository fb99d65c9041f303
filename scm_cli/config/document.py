"""A YAML file as plain lists, dicts and strings, with the line and column of each.

Scalars stay text for the schema to convert, so a covariate named NO is not a boolean and 1e-3 is a number.
"""

from pathlib import Path
from typing import Any

import yaml

from scm_cli.errors import InputError
from scm_cli.files import read_input

MAX_MEGABYTES = 1
MAX_DEPTH = 30
MAX_ITEMS = 100_000
"""With every alias written out."""

Location = tuple[str | int, ...]


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._marks: dict[Location, yaml.Mark] = {}
        self._key_marks: dict[Location, yaml.Mark] = {}
        self._items = 0
        text = read_input(path, "the config", MAX_MEGABYTES)
        # Bytes of another encoding do no harm in a comment, but YAML's reader would refuse them.
        text = text.encode("utf-8", "replace").decode()
        try:
            self._check_depth(text)
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            advice = "Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
            raise InputError(
                self._place(error.problem_mark),
                f"this is not valid YAML: {error.problem}",
                advice or "Check the brackets, quotes and indentation here and on the line above.",
            ) from None
        except yaml.YAMLError as error:
            raise InputError(path, f"this is not valid YAML: {str(error).splitlines()[0]}", "Remove it.") from None
        self.content: Any = self._plain(root, ()) if root else None

    def where(self, *location: str | int, key: bool = False) -> str:
        """The place of an item, or of its key; failing that, of the nearest item that encloses it."""
        if key and location in self._key_marks:
            return self._place(self._key_marks[location])
        while location and location not in self._marks:
            location = location[:-1]
        return self._place(self._marks.get(location))

    def _place(self, mark: Any) -> str:
        return f"{self.path}:{mark.line + 1}:{mark.column + 1}" if mark else str(self.path)

    def _check_depth(self, text: str) -> None:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(self._place(event.start_mark), f"nested more than {MAX_DEPTH} deep", "Flatten it.")

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        self._marks[location] = node.start_mark
        self._items += 1
        if self._items > MAX_ITEMS or len(location) > MAX_DEPTH:
            raise InputError(
                self._place(node.start_mark),
                f"with its aliases written out, the config has over {MAX_ITEMS} items or {MAX_DEPTH} levels",
                "Use fewer aliases.",
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") and node.value != "NULL" else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, index)) for index, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(self._place(key.start_mark), "a key must be a single word", "Correct it.")
            if key.value in own:
                raise InputError(self._place(key.start_mark), f"{key.value} is given twice", "Keep one, or join them.")
            self._key_marks[(*location, key.value)] = key.start_mark
            item = self._plain(value, (*location, key.value))
            if key.value == "<<" and isinstance(item, dict):
                merged |= item
            else:
                own[key.value] = item
        return merged | own

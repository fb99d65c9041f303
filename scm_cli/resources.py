"""The templates and examples that ship with the program, and the one way in which templates are rendered."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from scm_cli.errors import InputError, ScmError
from scm_cli.files import read_input

_MAX_MEGABYTES = 2


def shipped(name: str) -> Path:
    """The folder `templates` or `configs`: in the package when installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


class Templates:
    """Finds a template in the user's folders first, and then among ours. All of them run in Jinja's sandbox."""

    def __init__(self, *folders: Path) -> None:
        self._folders = [*folders, shipped("templates")]
        self._paths: set[str] = set()
        self._compiled: dict[str, jinja2.Template] = {}
        self._environment = SandboxedEnvironment(
            loader=jinja2.FunctionLoader(self._load),
            undefined=jinja2.StrictUndefined,
            autoescape=jinja2.select_autoescape(["html.j2"], default_for_string=False),
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def find(self, name: str) -> Path | None:
        return next((folder / name for folder in self._folders if (folder / name).is_file()), None)

    def is_shipped(self, name: str) -> bool:
        return self.find(name) == self._folders[-1] / name

    def _load(self, name: str) -> tuple[str, str, None] | None:
        path = self.find("/".join(jinja2.loaders.split_template_path(name)))
        if path is None:
            return None
        self._paths.add(str(path))
        return read_input(path, "the template", _MAX_MEGABYTES), str(path), None

    def render(self, name: str, **context: object) -> str:
        with self._located(self.find(name) or name):
            return self._environment.get_template(name).render(context)

    def render_text(self, text: str, where: str, **context: object) -> str:
        if text not in self._compiled:
            with self._located(where):
                self._compiled[text] = self._environment.from_string(text)
        with self._located(where):
            return self._compiled[text].render(context)

    @contextmanager
    def _located(self, source: object) -> Iterator[None]:
        try:
            yield
        except ScmError:
            raise
        except Exception as error:  # A template is the user's program, and may raise anything.
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._paths]
            where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source
            found = f"cannot find the template {error}" if isinstance(error, jinja2.TemplateNotFound) else str(error)
            raise InputError(where, found, "Correct the template; docs/templates.md lists what it can use.") from None

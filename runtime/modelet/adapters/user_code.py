"""Imports the code in a model's folder, apart from that of every other model and version."""

import importlib
import inspect
import itertools
import json
import logging
import sys
import traceback
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from modelet.errors import (
    CallFailed,
    GivenUp,
    InferenceFailed,
    InvalidSignature,
    RequestError,
    listed,
)

logger = logging.getLogger(__name__)

_numbers = itertools.count(1)


class UserCode:
    """The folder is a package with a name of its own, for as long as this object lives."""

    def __init__(self, places: Sequence[Path]) -> None:
        self._package = f"modelet_adapter_{next(_numbers)}"
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(place.absolute()) for place in places]
        self._places = spec.submodule_search_locations
        # A __pycache__ would change the folder's digest, and look like a new version.
        sys.dont_write_bytecode = True
        importlib.invalidate_caches()
        sys.modules[self._package] = module_from_spec(spec)
        weakref.finalize(self, _forget, self._package)

    def find(self, entrypoint: str) -> Any:
        module_name, _, name = entrypoint.partition(":")
        with self.loading(f"importing {entrypoint}"):
            module = importlib.import_module(f"{self._package}.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
            own = vars(module).items()
            names = [key for key, each in own if getattr(each, "__module__", "") == module.__name__]
        raise InvalidSignature(f"{module_name} has no {name!r}. It defines {listed(names)}.")

    def find_subclass(self, entrypoint: str, base: type, described: str) -> Any:
        """`described` follows the words 'a subclass of'."""
        kind = self.find(entrypoint)
        # Not `isinstance`, which would ask a lazy object for its class and so run its code.
        if not (issubclass(type(kind), type) and issubclass(kind, base)):
            raise InvalidSignature(f"{entrypoint} must be a subclass of {described}")
        if inspect.isabstract(kind):
            missing = listed(sorted(kind.__abstractmethods__))
            raise InvalidSignature(f"{entrypoint} must define {missing}.")
        return kind

    def example_request(self, instance: Any, entrypoint: str) -> str | None:
        """That of a model or an adapter, as JSON."""
        with self.loading(f"writing {entrypoint}.example_request as JSON"):
            example = instance.example_request
            return None if example is None else json.dumps(example, allow_nan=False)

    @contextmanager
    def loading(self, step: str) -> Iterator[None]:
        """Whatever is raised inside counts as the user's, even one of Modelet's own errors."""
        try:
            yield
        except KeyboardInterrupt:
            raise
        except CallFailed as error:
            raise InvalidSignature(f"{step} failed. {error}") from None
        except BaseException as error:
            message = self.report(step, error)
            if missing := self._missing_module(error):
                message = self._explain_missing(missing, step)
            raise InvalidSignature(message) from None

    def failure(self, step: str, error: BaseException) -> RequestError:
        """What a request fails with, once the user's code has raised this."""
        if isinstance(error, CallFailed):
            return error.error
        return InferenceFailed("Given up." if type(error) is GivenUp else self.report(step, error))

    def report(self, step: str, error: BaseException) -> str:
        """Logs the error, and returns what anyone may be told. Its text may hold a secret."""
        summary = f"{step} failed with {type(error).__name__}{self._place(error)}."
        logger.error("%s", summary, exc_info=error)
        return f"{summary} The log has the details."

    def _place(self, error: BaseException) -> str:
        """The last line of the user's code that it passed."""
        own = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(f"{self._package}.")
        ]
        # A file that does not compile has no frame.
        if isinstance(error, SyntaxError) and str(error.filename).startswith(tuple(self._places)):
            own.append((str(error.filename), error.lineno or 1))
        return f" in {Path(own[-1][0]).name}, line {own[-1][1]}" if own else ""

    def _missing_module(self, error: BaseException) -> str | None:
        """Only a name that an import spells, as one made at run time could be anything."""
        if not isinstance(error, ModuleNotFoundError) or not error.name:
            return None
        frames = traceback.walk_tb(error.__traceback__)
        spelled = (f"{name}." for frame, _ in frames for name in frame.f_code.co_names)
        is_own = error.name.startswith(f"{self._package}.")
        is_spelled = any(name.startswith(f"{error.name}.") for name in spelled)
        return error.name if is_own or is_spelled else None

    def _explain_missing(self, module: str, step: str) -> str:
        if module.startswith(f"{self._package}."):
            file = module.partition(".")[2].replace(".", "/")
            return f"{step} needs {file}.py, which is not in the model's folder."
        if any(
            Path(place, each).exists()
            for place in self._places
            for each in (module, f"{module}.py")
        ):
            return (
                f"write `from . import {module}` for a module in the model's folder, so that each "
                "version has its own."
            )
        return (
            f"{step} needs {module!r}, which is not installed. Add its package to "
            "spec.runtime.packages, or to an image of your own that spec.runtime.image names."
        )


def _forget(package: str) -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
        del sys.modules[name]

"""Finding extractors, models and corpus layouts, so that a new one is one new file."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from affectmake.errors import UserError
from affectmake.files import sha256_of

PLUGIN_PREFIX = "affectmake_plugin_"


def modules_of(package: str) -> list[ModuleType]:
    folders = importlib.import_module(package).__path__
    return [importlib.import_module(f"{package}.{m.name}") for m in pkgutil.iter_modules(folders)]


def discover(package: str, base: type, plugins: Iterable[Path]) -> dict[str, Any]:
    """The named subclasses of `base` in our package and in the user's files, by name."""
    found: dict[str, Any] = {}
    for module in [*modules_of(package), *map(load_plugin, plugins)]:
        for value in vars(module).values():
            defined_here = isinstance(value, type) and value.__module__ == module.__name__
            if defined_here and issubclass(value, base) and (name := vars(value).get("name")):
                if name in found:
                    raise UserError(f"{module.__file__}: the name '{name}' is taken")
                found[name] = value
    return found


def code_identity(cls: Any) -> dict[str, Any]:
    """What stands for a class's code in a cache key. Any edit of a plug-in counts as a version."""
    identity = {"version": cls.version}
    if cls.__module__.startswith(PLUGIN_PREFIX):
        identity["plugin"] = cls.__module__.removeprefix(PLUGIN_PREFIX)
    return identity


def load_plugin(path: Path) -> ModuleType:
    try:
        name = PLUGIN_PREFIX + sha256_of(path)
        if name not in sys.modules:
            module = ModuleType(name)
            module.__file__ = str(path)
            sys.modules[name] = module
            # Compiled from source: Python's bytecode cache misses an edit within one second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"cannot load the plug-in {path}: {error!r}") from error
    return sys.modules[name]

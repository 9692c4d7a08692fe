"""Pickling for workers: by name where they can import the name, and else with cloudpickle."""

from __future__ import annotations

import io
import os
import pickle
import sys
from types import FunctionType
from typing import Any


def describe_main_module() -> dict[str, Any]:
    """For multiprocessing.spawn.prepare. Its own get_preparation_data would fix the start method."""
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        # multiprocessing never imports a package's __main__.py again.
        return {} if spec.name.rpartition(".")[2] == "__main__" else {"init_main_from_name": spec.name}
    if os.path.isfile(path := getattr(main, "__file__", "")):
        return {"init_main_from_path": os.path.abspath(path)}
    return {}


class _PicklerWithoutMain(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, (type, FunctionType)) and value.__module__ == "__main__":
            raise pickle.PicklingError(f"a worker cannot import {value.__qualname__} from this main module")
        return NotImplemented


def dumps(value: object) -> bytes:
    """cloudpickle comes second, since its copy of a function does not see the worker's global variables."""
    file = io.BytesIO()
    try:
        (pickle.Pickler if describe_main_module() else _PicklerWithoutMain)(file).dump(value)
    except (pickle.PicklingError, AttributeError) as error:
        try:
            import cloudpickle
        except ModuleNotFoundError:
            raise type(error)(f"{error}: define it in a module, or run `pip install cloudpickle`") from None
        cloudpickle.dump(value, file := io.BytesIO())
    return file.getvalue()

"""Import the packages of optional extras."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or raise an ImportError that names its extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}. Install it from your copy of "
            f'sklearn-colorseg with: pip install ".[{extra}]"'
        ) from error

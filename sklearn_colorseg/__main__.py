"""Run the command as ``python -m sklearn_colorseg``."""

import sys

from ._cli.main import main

if __name__ == "__main__":
    sys.exit(main())

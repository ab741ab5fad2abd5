"""The entry point of the command's own process."""

import gc
import sys


def run() -> None:
    """Run the command line, in a process that ends with it."""
    try:
        from .main import main  # Here, so that Ctrl-C during the imports ends quietly too.

        main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Or the interpreter would search all its objects for garbage on its way out.

"""`quantir-opt`: read a model, run passes on it, and print it."""

import gc
import signal
import sys


def main() -> None:
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `| head` ends the run quietly
    # Importing makes many objects and no garbage, and looking for it would take a fifth of a short run.
    gc.disable()
    from .driver import run

    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    gc.freeze()
    sys.exit(status)

"""The process of the command-line tool, which `python -m kdstore` also starts."""

import gc
import os


def run() -> None:
    # Together these take a fifth off a short command. NumPy would start a BLAS thread per core,
    # and the collector would walk the imported modules many times, and once more at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    from kdstore.cli import main

    try:
        main(prog_name="kdstore")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

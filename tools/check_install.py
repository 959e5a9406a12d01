"""Check that kdstore installs and runs outside the checkout: python tools/check_install.py

A wheel and the checkout's git URL are each installed, with no extra, in a new environment. Each
must run the demo and index a CSV file, also with the package folder and the home folder read-only.
Root may write anywhere, so under root the read-only runs give up that privilege with `setpriv`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
OBEY_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run(*command: str | Path, **options: object) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def use(tool: Path, folder: Path, read_only: bool) -> None:
    """Run the tool as a new user would: an empty home, and nothing of ours in the environment."""
    home, work, scratch = (folder / name for name in ("home", "work", "tmp"))
    for path in (home, work, scratch):
        path.mkdir(parents=True)
    (work / "points.csv").write_text("x,y,name\n0,0,origin\n3,4,corner\n")
    prefix = OBEY_PERMISSIONS if read_only else []
    place = {"cwd": work, "env": {"HOME": home, "TMPDIR": scratch, "PATH": os.environ["PATH"]}}
    if read_only:
        run("chmod", "-R", "a-w", home, tool.parents[1])
        run(*prefix, "test", "!", "-w", home)
    run(*prefix, tool, "demo", **place)
    run(*prefix, tool, "build", "points.h5", "points.csv", **place)
    answer = run(*prefix, tool, "query", "points.h5", "--point", "3,5", "-k", "1", **place)
    if answer != "query,rank,id,distance,name\n0,1,1,1,corner\n":
        sys.exit(f"Wrong answer:\n{answer}")


def check(name: str, requirement: str | Path, folder: Path) -> None:
    environment = folder / "environment"
    run(sys.executable, "-m", "venv", environment)
    run(environment / "bin" / "pip", "install", requirement, cwd=folder)
    for read_only in (False, True):
        state = "read-only" if read_only else "writable"
        use(environment / "bin" / "kdstore", folder / state, read_only)
        print(f"{name}, {state}: ok", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="kdstore-install-") as name:
        folder = Path(name)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
        check("wheel", next(folder.glob("*.whl")), folder / "wheel")
        check("git URL", f"git+{CHECKOUT.as_uri()}", folder / "git")


if __name__ == "__main__":
    main()

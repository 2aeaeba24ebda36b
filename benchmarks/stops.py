"""How soon each long command has saved its work and ended after SIGTERM.

python benchmarks/stops.py

Run `ddcopt compile` first.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INSTANCES = {
    path.stem: str(path)
    for folder in ("tests/cases/bench", "benchmarks/cases")
    for path in (ROOT / folder).glob("*.json")
}
# Seconds until the signal, and the command. Its last word is the file that it must leave.
COMMANDS = [
    (3, "solve cxl-30-1 --out result.json"),
    (12, "solve cxl-2500-1 --out large.json"),
    (3, "solve cxl-20-2 --method milp-flow --out milp.json"),
    (3, "compare cxl-30-1 --csv table.csv"),
    (3, "bench cxl-30-1 --methods ff,auto --out study"),
    (3, "frontier cxl-30-1 --csv points.csv"),
    (3, "size cxl-30-1 memory --within 5% --csv sizes.csv"),
    (3, "worst-case --policy risa --out worst.json"),
    (6, "reproduce risa --out again"),
]


def seconds_to_stop(command: str, wait: float, folder: str) -> float:
    """The time from the signal until the process has ended."""
    words = [INSTANCES.get(word, word) for word in command.split()]
    with subprocess.Popen([sys.executable, "-m", "ddcopt", *words], cwd=folder, stdout=sys.stderr) as process:
        time.sleep(wait)
        process.terminate()
        signalled = time.monotonic()
    return time.monotonic() - signalled


def main() -> None:
    print("| Command | SIGTERM after s | Ended s later | Saved |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for wait, command in COMMANDS:
            seconds = seconds_to_stop(command, wait, folder)
            saved = "yes" if Path(folder, command.split()[-1]).exists() else "no"
            print(f"| `{command.rsplit(' ', 2)[0]}` | {wait} | {seconds:.1f} | {saved} |", flush=True)


if __name__ == "__main__":
    main()

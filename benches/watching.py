"""Times a command alone, under warpcheck's witnesses, and under compute-sanitizer.

Usage, on a GPU: watching.py LIMIT COMMAND...
The tools are stopped after LIMIT seconds, and their time is then a lower bound.
"""

import statistics
import subprocess
import sys
import time

RUNS = 3


def seconds(command: list[str], limit: float | None = None) -> float:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            print(f"{command[:4]} exited with {process.wait(limit)}")
        except subprocess.TimeoutExpired:
            print(f"{command[:4]} was stopped")
            process.terminate()
        return time.perf_counter() - started


def main(limit: float, command: list[str]) -> None:
    ways = [command, ["warpcheck", "sanitize", "--sanitize", "none", "--", *command]]
    # The first round fills the compilers' caches, which the two ways need not share.
    rounds = [[seconds(way) for way in ways] for _ in range(1 + RUNS)][1:]
    print(rounds)
    alone, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"alone: {alone:.1f} s; our witnesses add {ours - alone:.1f} s")
    # This runs the command once with no tool, and once under each.
    tools = seconds(["warpcheck", "sanitize", "--engine", "gpu", "--", *command], limit)
    print(f"the four tools add {tools - alone:.1f} s")


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])

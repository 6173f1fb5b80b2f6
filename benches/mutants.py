"""Measures how many synchronisation bugs the CPU engine reports.

A mutant is a correct source with one barrier, fence, wait or atomic deleted or weakened. Each is
run on a scratch copy of the project, under the trials that pass without it. A mutant that no
checker reports has survived, and mutants.toml must then say why the instruction was redundant.

    python3 benches/mutants.py target/release/warpcheck
"""

import argparse
import enum
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ["kernels", "cases/kernels", "tests/checkers", "tests/engines"]

# Each folder of correct sources, and the cases that run them.
SUITES = {
    "kernels/*.cu*": "cases/kernels",
    "tests/checkers/correct/*.cu": "tests/checkers/correct",
    "tests/engines/synchronised.cu": "tests/engines/synchronised.toml",
}

# Wrong values do not count: they would show in any run, without a checker.
CHECKER_KINDS = {
    "global-race",
    "shared-race",
    "same-value-race",
    "divergent-barrier",
    "deadlock",
    "uninitialized-read",
    "missing-proxy-fence",
    "register-race",
    # An mbarrier that gets more arrivals than its phase expects.
    "crash",
}

ARGUMENTS = r"\((?:[^()]|\([^()]*\))*\)"
COUNTED_WAITS = r"\b(?:wgmma_)?wait_group|wait_for_store_reads"
WAITS = (
    rf"mbarrier_wait|(?:{COUNTED_WAITS})<[^>]*>"
    r"|\w+\.(?:wait|consumer_wait|producer_acquire)"
)
ATOMIC = r"\batomic(Add|Inc|Max|Exch|CAS)"


@dataclass(frozen=True)
class Rule:
    """A way of breaking the code that matches `pattern`."""

    name: str
    pattern: str
    replacement: str


RULES = [
    Rule("delete barrier", rf"__sync(?:threads|warp){ARGUMENTS}", "(void)0"),
    Rule("delete barrier", r"\w+\.arrive_and_wait\(\)", "(void)0"),
    Rule("delete barrier", r'(?<=")bar\.(?:sync|arrive) [^;]*;', ""),
    Rule("narrow barrier", r"__syncthreads\(\)", "__syncwarp()"),
    Rule("only arrive", r'(?<=")bar\.sync', "bar.arrive"),
    Rule(
        "delete fence",
        rf"(?:__threadfence\w*|cuda::atomic_thread_fence){ARGUMENTS}",
        "(void)0",
    ),
    Rule("narrow fence", r"__threadfence\(\)", "__threadfence_block()"),
    Rule("narrow scope", r"thread_scope_device", "thread_scope_block"),
    Rule(
        "relax order",
        r"memory_order_(?:acquire|release|acq_rel)",
        "memory_order_relaxed",
    ),
    Rule("only acquire", r"memory_order_acq_rel", "memory_order_acquire"),
    Rule("only release", r"memory_order_acq_rel", "memory_order_release"),
    Rule("delete wait", rf"(?:{WAITS}){ARGUMENTS}", "(void)0"),
    Rule("delete wait", r"while \((?!.*atomic(?:CAS|Exch)).*\) \{\}", "{}"),
    Rule("wait for less", rf"({COUNTED_WAITS})<([^>]*)>", r"\1<\2 + 1>"),
    Rule(
        "delete commit", r"\b(?:(?:wgmma_)?commit_group|commit_stores)\(\)", "(void)0"
    ),
    Rule("delete barrier", rf"sync_(?:cluster|warpgroup){ARGUMENTS}", "(void)0"),
    Rule("narrow barrier", r"sync_cluster\(\)", "__syncthreads()"),
    Rule("narrow barrier", rf"sync_warpgroup{ARGUMENTS}", "__syncwarp()"),
    Rule("delete fence", r"(?:fence_async_proxy|wgmma_fence)\(\)", "(void)0"),
    Rule("wrong phase", r"(mbarrier_wait\(&shared\.[^,]*), ", r"\1, 1 ^ "),
    Rule("wrong count", r"(mbarrier_init\(&shared\.[^,]*), ", r"\1, 1 + "),
    Rule("expect less", r"(arrive_expecting\(&shared\.[^,]*), ", r"\1, -8192 + "),
    Rule(
        "delete arrive",
        rf"(?:mbarrier_arrive\w*|\w+\.consumer_release){ARGUMENTS}",
        "(void)0",
    ),
    Rule("untrack copies", r"mbarrier_arrive_after_copies", "mbarrier_arrive"),
    Rule("narrow atomic", ATOMIC + r"\(", r"atomic\1_block("),
    Rule("plain atomic", ATOMIC + r"(?:_block)?\(", r"plain\1("),
]

# The atomics as plain reads and writes. It is one line, so that the mutant keeps its line numbers.
PLAIN_ATOMICS = "".join(
    f"template <typename V, typename... A> __device__ V plain{name}(V *at, A... given) "
    f"{{ V old = *at, a[] = {{V(given)...}}; {update}; return old; }} "
    for name, update in {
        "Add": "*at = old + a[0]",
        "Inc": "*at = old >= a[0] ? 0 : old + 1",
        "Max": "*at = old > a[0] ? old : a[0]",
        "Exch": "*at = a[0]",
        "CAS": "if (old == a[0]) *at = a[1]",
    }.items()
)

DEFINITION = re.compile(
    r"^(?:KERNEL\((\w+)\)|(?:__global__|__device__)(?:[^(]|__\(.*?\))* (\w+)(?<!__)\()",
    re.MULTILINE,
)


class Outcome(enum.Enum):
    ERROR = "reported as an error"
    WARNING = "reported as a warning"
    # A wait that counts its attempts, as those of libcu++ do, cannot be proved a deadlock.
    TIMEOUT = "reported as a timeout"
    REDUNDANT = "redundant"
    SURVIVED = "survived"
    # As when an atomic has no form of block scope. It is no mutant, and fails nothing.
    REJECTED = "did not compile"
    INVALID = "could not be run"


@dataclass(frozen=True)
class Mutant:
    source: Path
    line: int
    function: str
    # Unlike the line, this stays the same when other functions are edited.
    name: str
    text: str


@dataclass(frozen=True)
class Trial:
    name: str
    kernels: frozenset[str]
    # It has no finding before any mutation.
    is_clean: bool


def mutants_of(source: Path) -> Iterator[Mutant]:
    text = (ROOT / source).read_text()
    code = re.sub(r"//.*", lambda comment: " " * len(comment[0]), text)
    seen: Counter[str] = Counter()
    for rule in RULES:
        for match in re.finditer(rule.pattern, code):
            before = DEFINITION.findall(code, 0, match.start())
            function = "".join(before[-1]) if before else "file"
            name = f"{source}: {function}: {rule.name}"
            seen[name] += 1
            changed = (
                text[: match.start()]
                + match.expand(rule.replacement)
                + text[match.end() :]
            )
            yield Mutant(
                source=source,
                line=code.count("\n", 0, match.start()) + 1,
                function=function,
                name=f"{name} {seen[name]}",
                text=PLAIN_ATOMICS + changed
                if rule.name == "plain atomic"
                else changed,
            )


def includes(source: Path, wanted: Path) -> bool:
    headers = re.findall(r'#include "(.*)"', source.read_text())
    return source.samefile(wanted) or any(
        includes(source.parent / h, wanted) for h in headers
    )


class Project:
    """A scratch copy of the sources and cases, in which one file at a time is mutated."""

    def __init__(self, warpcheck: Path, folder: Path) -> None:
        self.warpcheck = warpcheck
        self.folder = folder
        self.trials: dict[Path, list[Trial]] = {}
        for name in FOLDERS:
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "warpcheck.toml", folder)

    def run(self, case: Path, options: list[str]) -> list[dict[str, Any]]:
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        command = [
            str(self.warpcheck),
            "test",
            case.name,
            "--engine=cpu",
            f"--json={report}",
        ]
        ended = subprocess.run(
            command + options,
            cwd=case.parent,
            capture_output=True,
            text=True,
            check=False,
        )
        if not report.exists():
            sys.exit(
                f"warpcheck wrote no report for {case.name}:\n{ended.stdout}{ended.stderr}"
            )
        trials: list[dict[str, Any]] = json.loads(report.read_text())["trials"]
        return trials

    def rerun(self, case: Path, trials: list[Trial]) -> list[dict[str, Any]]:
        names = [trial.name for trial in trials]
        if not names:
            return []
        # A run for each trial would compile the source each time.
        options = [f"--filter={os.path.commonprefix(names)}", "--timeout=10"]
        return [trial for trial in self.run(case, options) if trial["name"] in names]

    def optimised_trials(self, case: Path) -> list[Trial]:
        if case not in self.trials:
            self.trials[case] = [
                Trial(
                    name=trial["name"],
                    kernels=frozenset(
                        k["name"].split("<")[0] for k in trial.get("kernels", [])
                    ),
                    is_clean=trial["verdict"] == "passed" and not trial.get("findings"),
                )
                for trial in self.run(case, [])
                if "build=-G" not in trial["name"]
            ]
        return self.trials[case]

    def affected(self, mutant: Mutant, suite: str) -> dict[Path, list[Trial]]:
        """The clean trials that launch the mutated kernel, or for a helper all that compile it."""
        path = self.folder / suite
        cases = {
            case: self.optimised_trials(case)
            for case in (sorted(path.glob("*.toml")) if path.is_dir() else [path])
            if includes(
                case.parent / tomllib.loads(case.read_text())["source"],
                self.folder / mutant.source,
            )
        }
        launching = {
            case: [trial for trial in trials if mutant.function in trial.kernels]
            for case, trials in cases.items()
        }
        chosen = launching if any(launching.values()) else cases
        return {
            case: [t for t in trials if t.is_clean] for case, trials in chosen.items()
        }

    def judge(self, mutant: Mutant, suite: str) -> Outcome:
        affected = self.affected(mutant, suite)
        outcome = Outcome.SURVIVED if any(affected.values()) else Outcome.INVALID
        (self.folder / mutant.source).write_text(mutant.text)
        try:
            for case, trials in affected.items():
                for trial in self.rerun(case, trials):
                    findings = trial.get("findings", [])
                    kinds = {finding["kind"] for finding in findings}
                    severities = {
                        f["severity"] for f in findings if f["kind"] in CHECKER_KINDS
                    }
                    if "error" in severities:
                        return Outcome.ERROR
                    if severities:
                        outcome = Outcome.WARNING
                    elif "timeout" in kinds:
                        outcome = Outcome.TIMEOUT
                    elif "compile-error" in kinds:
                        return Outcome.REJECTED
                    elif trial["verdict"] == "error":
                        return Outcome.INVALID
            return outcome
        finally:
            shutil.copy(ROOT / mutant.source, self.folder / mutant.source)


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs the synchronisation mutants.")
    parser.add_argument("warpcheck", type=Path, help="the binary to measure")
    parser.add_argument(
        "--filter", default="", help="run only the mutants whose names match this"
    )
    arguments = parser.parse_args()

    groups = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["redundant"]
    redundant = {name for group in groups for name in group["mutants"]}
    mutants = [
        (mutant, suite)
        for sources, suite in SUITES.items()
        for source in sorted(ROOT.glob(sources))
        for mutant in mutants_of(source.relative_to(ROOT))
    ]
    stale = redundant - {mutant.name for mutant, _ in mutants}
    counts: Counter[Outcome] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(arguments.warpcheck.resolve(), Path(folder))
        for mutant, suite in mutants:
            if not re.search(arguments.filter, mutant.name):
                continue
            outcome = project.judge(mutant, suite)
            if mutant.name in redundant:
                if outcome is Outcome.SURVIVED:
                    outcome = Outcome.REDUNDANT
                else:
                    stale.add(mutant.name)
            counts[outcome] += 1
            print(f"{outcome.value:22} {mutant.name} (line {mutant.line})", flush=True)

    print(
        f"{counts.total()} mutants:",
        ", ".join(f"{counts[o]} {o.value}" for o in Outcome),
    )
    for name in sorted(stale):
        print(f"mutants.toml calls this redundant, but it is no survivor: {name}")
    return int(
        bool(not counts or stale or counts[Outcome.SURVIVED] or counts[Outcome.INVALID])
    )


if __name__ == "__main__":
    sys.exit(main())

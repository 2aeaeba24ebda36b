"""What each solver calls its options, and which of a user's options leave its proofs standing.

No list of the options that can spoil a proof could be complete: a cutoff does, and so does a tolerance or a
fixed variable. So the table lists those that cannot, and after any other the solver's bounds are not used.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

CPSAT = "CP-SAT"


@dataclass(frozen=True)
class KnownSolver:
    """One solver's names for the time limit, the threads, the seed and the relative gap.

    Attributes:
        interfaces: the Pyomo interfaces that are used for it, the better first.
        fixed: the further settings that a proof or a limit on wall time needs.
        harmless: a pattern for the options that change how it searches, but not what its bound means. It
            matches KEY where any value is harmless, and else KEY=VALUE.
        bound_in_log: a pattern for its bound in its log, where Pyomo does not report one at a time limit.
    """

    interfaces: tuple[str, ...]
    time_limit: str
    threads: str | None
    seed: str | None
    gap: str
    harmless: str
    fixed: Mapping[str, object] = field(default_factory=dict)
    bound_in_log: str | None = None
    most_threads: int = 1024

    def options(self, seconds: float, workers: int, seed: int) -> dict[str, object]:
        """The options for an exact solve. By default most solvers stop at a gap and call that optimal."""
        usual = {self.time_limit: seconds, self.gap: 0.0, **self.fixed}
        if self.threads is not None:
            usual[self.threads] = min(workers, self.most_threads)
        if self.seed is not None:
            usual[self.seed] = seed
        return usual


SOLVERS = {
    # Without its presolve, CP-SAT has called a feasible model infeasible (google/or-tools#5295).
    CPSAT: KnownSolver(
        (), "max_time_in_seconds", "num_workers", "random_seed", "relative_gap_limit",
        r"num_(search_)?workers|random_seed|(relative|absolute)_gap_limit|log_\w+|linearization_level"
        r"|(cp_model_probing|symmetry|cut)_level|search_branching|(extra_|ignore_)?subsolvers"
        r"|use_lns|optimize_with_core|interleave_search|max_(memory_in_mb|deterministic_time)"
        r"|stop_after_first_solution|cp_model_presolve=true",
    ),
    "highs": KnownSolver(
        ("highs",), "time_limit", "threads", "random_seed", "mip_rel_gap",
        r"threads|random_seed|parallel|presolve|mip_(rel|abs)_gap|mip_(heuristic|pool|max)_\w+|output_flag"
        r"|mip_(detect_symmetry|allow_restart|report_level|min_logging_interval)|log_\w+|simplex_strategy",
    ),
    # CBC prunes by its gap, and may then report a bound that is too high.
    "cbc": KnownSolver(
        ("cbc",), "sec", "threads", "randomCbcSeed", "ratioGap",
        r"threads|random(cbc)?seed|log(level)?|presolve|preprocess|(node)?strategy|\w*cuts(onoff)?"
        r"|heur(istics(onoff)?)?|feasibilitypump|rins|rens",
        fixed={"timeMode": "elapsed"}, most_threads=99,  # it reads the hundreds as a mode
    ),
    "glpk": KnownSolver(
        ("glpk",), "tmlim", None, None, "mipgap",
        r"mipgap|memlim|first|last|mostf|drtom|pcost|[db]fs|best[pb]|fpump|gomory|mir|cover|clique|cuts"
        r"|primal|dual|(no)?(presol|intopt|scale|steep)",
        bound_in_log=r"^\+.* >= +(-?\d\S*)",
    ),
    "scip": KnownSolver(
        ("scip", "scip_direct"), "limits/time", "lp/threads", "randomization/randomseedshift", "limits/gap",
        r"lp/threads|limits/(gap|absgap|memory|nodes)|(randomization|display|heuristics|nodeselection)/[\w/]+"
        r"|(presolving|separating)/(\w+/)?(maxrounds|maxroundsroot|maxrestarts|freq)",
        bound_in_log=r"^Dual Bound +: (\S+)", most_threads=64,
    ),
    "gurobi": KnownSolver(
        ("gurobi_direct", "gurobi"), "TimeLimit", "Threads", "Seed", "MIPGap",
        r"threads|seed|mipgap(abs)?|mipfocus|heuristics|norelheur\w+|\w*cuts|presolve|symmetry|(node)?method"
        r"|varbranch|numericfocus|integralityfocus|(node|work|softmem)limit|nodefile\w+|displayinterval|outputflag",
        fixed={"IntFeasTol": 1e-6},
    ),
    "cplex": KnownSolver(
        ("cplex_direct", "cplex"), "timelimit", "threads", "randomseed", "mip_tolerances_mipgap",
        r"threads|randomseed|parallel|workmem|emphasis_\w+|mip_(cuts|strategy)_\w+|mip_(display|interval)"
        r"|mip_tolerances_(abs)?mipgap|mip_limits_(nodes|treememory)|preprocessing_(presolve|symmetry)",
        fixed={"mip_tolerances_integrality": 1e-6},
    ),
    # By default Xpress also prunes every node within 0.01% of its best solution.
    "xpress": KnownSolver(
        ("xpress_direct",), "timelimit", "threads", "randomseed", "miprelstop",
        r"threads|randomseed|mip(rel|abs)stop|heur\w+|cutstrategy|(node|var)selection|symmetry|maxnode"
        r"|presolve|miplog|outputlog",
        fixed={"miprelcutoff": 0.0, "miptol": 1e-6},
    ),
}  # fmt: skip


def solver_of(interface: str) -> str:
    """The solver behind a Pyomo interface, such as "gurobi" for "appsi_gurobi"; else the name itself."""
    name = re.sub(r"^appsi_|_(direct|persistent)(_v2)?$", "", interface)
    return name if name in SOLVERS else interface


def why_not_trusted(interface: str, given: Mapping[str, str]) -> str | None:
    """Why this solver's bounds and verdicts cannot be used under a user's options; None if they can."""
    solver = SOLVERS.get(solver_of(interface))
    if solver is None:
        return f"ddcopt does not know how to make {interface} solve a MILP exactly"
    for key, value in given.items():
        restates_no_gap = key.lower() == solver.gap.lower() and re.fullmatch(r"0+(\.0*)?", value)
        is_listed = re.fullmatch(f"({solver.harmless})(=.*)?", f"{key}={value}", re.IGNORECASE)
        # With a colon, a value in CP-SAT's text format could set a second option.
        if not restates_no_gap and (":" in value or not is_listed):
            return f"the option {key} may change what {interface} takes for a proof"
    return None

"""The main numbers that steer `auto` and the search. None can make a bound or a schedule invalid."""

from typing import NamedTuple


class Turns(NamedTuple):
    """How a method takes part in the contest. One that must begin anew in each turn needs a high `growth`."""

    weight: float
    first: float  # the seconds of its shortest turn
    growth: float  # a later turn is this many times as long as all its earlier ones together
    delay: float = 0  # it begins when a method of weight 1 has had so many seconds without a gain


class Annealing(NamedTuple):
    """One ascent of presence prices. The temperatures fall by the factor `cooling`, the rate by its root."""

    steps: int
    rate: float
    level_rate: float  # for the factor that a knapsack's prices share
    job_temperature: float  # as a part of the job's payment
    knapsack_temperature: float  # as a part of the best set's worth
    cooling: float


class AutoParameters:
    """They were tuned on the instances of benchmarks/, where ablation.py changes one at a time.

    A share is a fraction of the time that is left when the step begins.
    """

    # Which instances `auto` tries to prove.
    most_jobs_to_prove: int = 25
    """Up to this many jobs a proof is likely."""
    most_plain_jobs_to_prove: int = 150
    """The same, where a job has only a few placements."""
    most_jobs_to_try: int = 45
    """Up to this many jobs, or long jobs, the provers compete with the search."""
    deciding_area: float = 0.85
    """If a few jobs hold this part of the priced area, they are taken to decide the makespan."""
    quick_placements: int = 10_000
    """A CP-SAT model with at most this many placements is built in a moment."""
    first_proof_seconds: float = 0.5
    """CP-SAT's first attempt, which takes about as long as loading the search would."""
    priced_node_weight: float = 0.03
    """Twin nodes count there if they hold at least this part of the priced supply."""
    brief_share: float = 0.05
    """For an attempt that seldom gains, but then gains soon."""

    # The contest of the search and the provers. A pair is for a proof that is likely, and one that is not.
    search_turns: tuple[Turns, Turns] = (Turns(1, 0.05, 0.3), Turns(2, 0.1, 0.3))
    cpsat_turns: tuple[Turns, Turns] = (Turns(2, 0.6, 5), Turns(1, 0.6, 4))
    long_job_turns: Turns = Turns(10, 5, 2)
    """For CP-SAT from below on the long jobs, where those decide."""
    priced_node_turns: Turns = Turns(2, 3, 1.5, delay=0.05)
    """For CP-SAT from below on the highest-priced nodes, where those leave far fewer modes."""
    from_below_turns: Turns = Turns(0.3, 0.3, 2, delay=1)
    """For CP-SAT from below in all other cases."""
    branching_turns: Turns = Turns(8, 0.3, 0.1, delay=0.1)
    price_tree_turns: Turns = Turns(1, 0.5, 0.1, delay=0.4)
    sat_turns: Turns = Turns(2, 1.5, 0.1, delay=0.8)
    cost_bound_turns: Turns = Turns(0.5, 0.1, 2)
    lead_weight: float = 3
    """The factor on the weight of the prover whose bound is the best."""
    patience: float = 0.07
    """The share after which a prover gives up a makespan for a lower one."""
    long_patience: float = 0.25
    """The same for SAT and for CP-SAT on the highest-priced nodes, whose time grows slowly with it."""

    # The price tree.
    first_root_annealing: Annealing = Annealing(800, 0.02, 0.12, 0.02, 0.008, 0.015)
    root_annealing: Annealing = Annealing(500, 0.007, 0.07, 0.012, 0.003, 0.04)
    node_annealing: Annealing = Annealing(220, 0.004, 0.03, 0.01, 0.0025, 0.05)
    price_floor: float = 0.5
    """A price moves in proportion to itself plus this part of the mean price for its size."""
    narrowing_to_repeat: float = 0.8
    """If the prices leave a node less than this part of its starts, it is priced again and not divided."""
    mode_split_weight: float = 1.5
    """The weight of a branch on a job's modes, beside one on its time."""

    # How the time is divided before the search.
    list_schedule_share: float = 0.04
    """What one list schedule may take. Beyond it, fewer waiting jobs are tried after one is blocked."""
    policy_share: float = 0.2
    """For all the policies together."""
    policy_share_for_sums: float = 0.4
    """The same under another objective than the makespan, where a policy cannot be stopped early."""
    cost_lp_share: float = 0.25
    """For the time-indexed LP of a sum over the jobs, whose prices steer the search."""
    fewest_seconds_for_search: float = 3.0
    """With less time than this, the policies run before the bounds and the search."""
    area_share: float = 0.25
    """For the area LP."""
    pattern_share: float = 0.2
    """For the pattern LP."""
    resumed_lp_share: float = 0.35
    """For the pattern LP or the time-indexed LP again, on one worker beside the search."""
    moment_share: float = 0.1
    """For the moment LPs, and again for the packing of long jobs."""
    long_jobs_alone_share: float = 0.1
    """For a schedule of the long jobs alone, where they decide. The search goes on from it."""
    long_job_share: float = 0.85
    """For CP-SAT on the long jobs, on one worker, where those are few and hold most of the work."""

    # Rounding unequal nodes and jobs into classes.
    seconds_per_class: float = 1.2e-4
    """About what the tables of the bounds and the search take for each class of placement."""
    gap_per_preparation: float = 0.04
    """The gap that is lost, by estimate, when tables take as long as all the rest."""

    # Where the search looks.
    plain_price_weight: float = 0.03
    """The part of a class's price that comes from its plain amounts, since the LP prices many at 0."""
    area_tolerance: float = 0.05
    """A class whose priced area is this much above the least is drawn e times less often."""
    area_tolerance_times_jobs: float = 5
    """Divided by the number of jobs, it adds to that, since prices say less about few jobs."""
    lp_draws: tuple[float, float] = (1.0, 0.7)
    """The part of the draws that follow the LP's solution, in the dispatcher and in the moves."""
    uniform_draws: float = 0.03
    """The part of the draws that ignore the price."""
    swap_neighbours: int = 64
    """A job swaps only with so many of the most similar jobs."""

    # The dispatcher, which builds the search's first schedule.
    dispatch_draws: int = 1500
    """Placements drawn for each place that comes free."""
    hurried_dispatch_draws: int = 30
    """The same, once half of the time is gone."""
    sets_tried: int = 20
    """Sets of jobs that are tried for each place."""
    lag_weight: float = 0.5
    """The weight that favours the shapes that have fallen behind."""
    length_weight: float = 0.5
    """The weight that favours the jobs that are long beside the time left."""
    dispatch_allowance: float = 0.1
    """The first cycle begins with the dispatcher's schedule even if that is this much longer than the best.
    Its placements follow the LP, so it shrinks much faster than a list schedule."""

    # The guided local search.
    relocation_draws: int = 8
    """Placements tried for a job that overloads a resource."""
    swaps: int = 7
    """Jobs that it then tries to change places with."""
    slide_cells: int = 60
    """Cells by which a drawn placement may slide, beyond the job's length."""
    keep_chance: float = 0.7
    """The chance that a drawn placement keeps each of the job's pools."""
    area_cost: float = 0.05
    """The cost of priced area, beside that of overload."""
    penalty_growth: float = 1.15
    """The factor on an overloaded cell's penalty in each sweep over the jobs."""
    penalty_decays: tuple[float, float] = (0.995, 0.98)
    """The factor on every other penalty: up to `most_jobs_to_try`, where sweeps are short, and above."""
    loads_per_penalty: float = 2.5
    """An overload is measured against the capacity, or against so many typical loads if that is less."""
    overload_surcharge: float = 0.15
    """Any overload counts as this much more of the capacity: a slight one is nearly as hard to mend."""
    cells_per_job: tuple[int, int] = (160, 1000)
    """The fewest and the most cells of the time grid for a job of typical length."""
    cells_per_gap: int = 20
    """Cells between the bound and the best makespan, as far as that range allows."""
    first_step: float = 0.25
    """The part of the way to the bound by which the target makespan is first lowered."""
    moves_per_target: int = 30
    """Moves for each job at one target, before that step is halved."""
    long_job_cycle_share: float = 0.03
    """Where the long jobs decide, no cycle takes more of the time limit, which allows many new starts."""
    cycle_growth: int = 4
    """Each cycle of the search lasts this many times as long as the one before."""


PARAMETERS = AutoParameters()

"""What a data centre, a job, a placement and a result are, and the rules that join them.

docs/glossary.md has the terms of the manual. The code adds these:

- A *shape* is the jobs that have equal needs, and a *split* is a shape's needs at one remote share.
- A *pace* is a placement's speed and effective latency, from which a job's duration follows.
- A *footprint* is a placement with its load on each resource. A *booking* adds a start and an end.
- The *ledger* holds what is free now. A *stock* is a set of resources whose capacities are added up.
- A job's *head* is its earliest start, and its *tail* the time that its successors need after its end.
- A *question* is what a run is asked: an objective, a deadline and a target. A *criterion* is an objective,
  a second objective and a deadline, as the user typed them.
- A *transformation* is a problem that stands in for another, and what may come back from it: schedules,
  bounds or both.
- A *kernel* is a function that numba compiles. It holds a job's start, class and nodes as a *plan*, and the
  classes that the job draws from as a *menu*.
- An *arc* is one step of a placement in a MILP, and the *grid* is a MILP's units of time and amount.
- A *dimension* is what `size` varies, and a *witness* is a size with a checked schedule.
"""

from ddcopt.heuristics import bf


def place(job, free):
    return bf(job, free)

"""The compiled schedule search.

A *kernel* is a function that numba compiles, and lives in a file `*_kernel.py`. `layout` turns a problem into
the kernels' arrays, and `searching` runs `makespan_search` or `cost_search` on all the workers.
"""

"""How far from optimal is a placement heuristic on a disaggregated data centre?"""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `import ddcopt` loads no solver.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

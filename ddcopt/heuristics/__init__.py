"""The placement policies, and the interface that they and your own policy are written on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Virtual geometry for Python: meshes of any size, streamed through one fixed GPU budget."""

import lazy_loader

__version__ = "0.2.0"

# Lazy, so that the command line starts at once and a worker imports only what it uses.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Imports wgpu, before anything else in the package does."""

import importlib
import logging
import sys

from vastmesh.gpu.wgpu_header import import_backend

# wgpu fails an assertion if the program has already set up its logger.
if "wgpu" not in sys.modules:
    _early = logging.root.manager.loggerDict.pop("wgpu", None)
    _logger = importlib.import_module("wgpu").logger
    if isinstance(_early, logging.Logger):
        _logger.setLevel(_early.level or _logger.level)
        _logger.handlers += _early.handlers
        _logger.filters += _early.filters
        _logger.propagate = _early.propagate
import_backend()

"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vastmesh.core.errors import InputError, VastmeshError, install_line

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_TIMEOUT_S = 10


@contextmanager
def dask_client(address: str) -> Iterator["Client"]:
    """Yield a client. A cluster that cannot be reached, or that fails, is a `VastmeshError`."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError as error:
        raise InputError(f"--scheduler needs Dask: {install_line('dask')}") from error

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        with client:
            yield client
    except (KilledWorker, FutureCancelledError) as error:
        raise VastmeshError(f"the Dask cluster at {address} failed: {error}") from error

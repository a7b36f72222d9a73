"""Cutting an image into bands of pixels, so that no pass of rays runs into a driver's watchdog."""

from collections.abc import Iterator

from vastmesh.render.profile import Profile

_FEWEST_RAYS = 1 << 14
_MOST_GROWTH = 4


class Bands:
    """How many rays of one kind a pass may trace. It starts low, and follows the passes' times."""

    def __init__(self, profile: Profile) -> None:
        self._seconds, self._most = profile.pass_seconds, profile.most_rays
        self._ray_count = profile.first_rays

    def length(self, rays_per_pixel: int) -> int:
        return max(self._ray_count // rays_per_pixel, 1)

    def of(self, pixel_count: int, rays_per_pixel: int) -> Iterator[range]:
        """Yield runs of pixels, each as long as the passes so far allow."""
        first = 0
        while first < pixel_count:
            end = min(first + self.length(rays_per_pixel), pixel_count)
            yield range(first, end)
            first = end

    def note(self, ray_count: int, seconds: float) -> None:
        """Take in the longest pass of a band. A short one, mostly latency, never shortens them."""
        fitting = min(ray_count * self._seconds / seconds, ray_count * _MOST_GROWTH)
        least = _FEWEST_RAYS if seconds > self._seconds else self._ray_count
        self._ray_count = int(min(max(fitting, least), self._most))

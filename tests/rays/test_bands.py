"""Passes of rays are cut by time."""

import pytest

from vastmesh.render.profile import Profile
from vastmesh.render.rays.bands import Bands


def pass_times(bands, rays_per_second, pixel_count=1 << 24, rays_per_pixel=2):
    times, end = [], 0
    for band in bands.of(pixel_count, rays_per_pixel):
        assert band.start == end < band.stop
        times.append(0.001 + len(band) * rays_per_pixel / rays_per_second)
        bands.note(len(band) * rays_per_pixel, times[-1])
        end = band.stop
    assert end == pixel_count
    return times


@pytest.mark.parametrize("rays_per_second", [3e5, 1e7])
def test_a_slow_device_keeps_to_the_time_after_its_first_pass(rays_per_second):
    times = pass_times(Bands(Profile()), rays_per_second)
    assert max(times[1:]) < 0.21 and min(times[:-1]) > 0.15


def test_a_fast_device_soon_takes_one_pass_and_small_frames_do_not_undo_that():
    bands = Bands(Profile())
    assert len(pass_times(bands, 5e8)) <= 3
    pass_times(bands, 5e8, pixel_count=10)
    assert len(pass_times(bands, 5e8)) == 1

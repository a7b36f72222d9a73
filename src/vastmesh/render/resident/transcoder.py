"""Decoding assets' pages on the GPU, many in one write and one dispatch."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from vastmesh.asset import Asset
from vastmesh.asset.decoding import packed, vertices
from vastmesh.asset.file.versions import VERSION
from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import PAGE_BYTES
from vastmesh.core.pages.source import PackedPage, PageSource
from vastmesh.core.sizes import KIB, MIB
from vastmesh.gpu import SplitBuffer
from vastmesh.gpu.program import Dispatch, Program, Programs
from vastmesh.gpu.shaders import ShaderLibrary

_MOST_JOBS = 128
_JOB_WORDS = 4
_JOBS_BYTES = 4 * (1 + _MOST_JOBS * _JOB_WORDS)
_SHADERS = ShaderLibrary(
    Path(packed.__file__).parent, {}, {**packed.CONSTANTS, "JOB_WORDS": _JOB_WORDS, "THREADS": 128}
)


class PackedAsset(PageSource):
    """An asset's pages, left for a `Transcoder` to finish."""

    def __init__(self, asset: Asset) -> None:
        self._asset = asset
        self.name, self.page_kinds = asset.name, asset.page_kinds
        self.pinned_pages, self.pages_per_read = asset.pinned_pages, asset.pages_per_read

    def parent_pages(self, index: int) -> Sequence[int]:
        return self._asset.parent_pages(index)

    def read_page(self, index: int) -> Array | PackedPage:
        return self.read_pages([index])[0]

    def read_pages(self, indices: Sequence[int]) -> Sequence[Array | PackedPage]:
        if self._asset.version != VERSION:  # Only the host decodes older pages.
            return self._asset.read_pages(indices)
        return self._asset.read_decoded(indices, packed.pack_pages)


class Transcoder:
    """Its buffers never grow, since a new buffer makes every frame bind its programs again."""

    def __init__(self, pool: SplitBuffer) -> None:
        self._pool, device = pool, pool.device
        # The least holds the content of the largest frame, and the numbers of any page.
        size_bytes = min(max(pool.size_bytes // 16, 512 * KIB), 4 * MIB)
        self._staging = np.zeros(size_bytes, np.uint8)
        self._buffers = {
            "packed": device.buffer("packed pages", size_bytes),
            "numbers": device.buffer("packed pages' numbers", 2 * size_bytes),
            "planes": device.buffer_of("planes", vertices.PLANES),
        }
        self._programs: dict[int, Program] = {}
        self.gpu_bytes: int = sum(buffer.size for buffer in self._buffers.values())

    def upload(self, pages: Iterable[tuple[int, PackedPage]]) -> None:
        """Decode pages into their slots, which must ascend, before any work submitted later."""
        staging, most_numbers = self._staging.data, self._buffers["numbers"].size // 4
        jobs: list[int] = []
        shard = end = numbers = 0
        for slot, (_, kind, content, scratch_words) in pages:
            own_shard, offset = divmod(slot * PAGE_BYTES, self._pool.shard_bytes)
            has_room = end + len(content) <= len(staging)
            has_room &= numbers + scratch_words <= most_numbers
            if not (0 < len(jobs) < _MOST_JOBS * _JOB_WORDS and has_room and own_shard == shard):
                self._submit(jobs, shard, end)
                jobs, shard, end, numbers = [], own_shard, _JOBS_BYTES, 0
            staging[end : end + len(content)] = content
            jobs += kind, end, offset // 4, numbers
            end, numbers = end + len(content) + 3 & ~3, numbers + scratch_words
        self._submit(jobs, shard, end)

    def _submit(self, jobs: list[int], shard: int, end: int) -> None:
        if not jobs:
            return
        pool = self._pool
        self._staging.view(np.uint32)[: 1 + len(jobs)] = [len(jobs) // _JOB_WORDS, *jobs]
        pool.device.write(self._buffers["packed"], 0, self._staging[:end])
        if shard not in self._programs:
            pool.bind_through(shard * pool.shard_bytes + 1)
            dispatch = Dispatch("decode pages", "transcode", "transcode", (_MOST_JOBS, 1))
            buffers = {**self._buffers, "pool": pool.shards[shard]}
            self._programs[shard] = Programs(pool.device, _SHADERS).bind([dispatch], {}, buffers)
        self._programs[shard].submit()

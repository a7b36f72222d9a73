"""The one interface of everything that streams."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vastmesh.core.arrays import Array, number_in
from vastmesh.core.pages.layout import PageKind


class PackedPage(NamedTuple):
    """A page that the GPU finishes decoding."""

    nbytes: int
    """Once it is decoded."""
    kind: int
    content: memoryview
    """Of its zstd frame."""
    scratch_words: int


class PageSource(ABC):
    """Numbered pages of at most 64 KiB, whose content never changes. Define `read_page`.

    A subclass with pages of the renderer's own kinds sets `name` and `page_kinds` itself, in place
    of calling this constructor.
    """

    name: str
    """What messages and statistics call it."""
    page_kinds: Array
    """The `PageKind` of every page, uint8."""
    pinned_pages: Sequence[int] = ()
    """The pages to keep resident, with their ancestors: roots and coarsest mips."""
    pages_per_read = 1
    """The most that one call of `read_pages` is given. Other threads read the rest meanwhile."""

    def __init__(self, page_count: int, name: str | None = None) -> None:
        count = int(number_in(page_count, "page_count", 1, 1 << 24))
        self.name = name or type(self).__name__
        self.page_kinds = np.full(count, PageKind.CUSTOM, np.uint8)

    @abstractmethod
    def read_page(self, index: int) -> Any:
        """Return a page as an array or as bytes. The renderer's own kinds are uint32 words.

        Several threads call it at once, so it should spend its time without the GIL.
        """

    def read_pages(self, indices: Sequence[int]) -> Sequence[Any]:
        """Return several pages. Override it where they are cheaper together than one by one."""
        return [self.read_page(index) for index in indices]

    def parent_pages(self, index: int) -> Sequence[int]:
        """Return the lower pages that one builds on. They are loaded before it and leave after."""
        return ()

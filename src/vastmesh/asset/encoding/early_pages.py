"""Compressing the pages of part of a mesh at once, in the job that made its groups.

They can then go to the disk while other jobs run. Besides, compression holds the GIL half of its
time, so it keeps few threads busy unless it is spread among other work.
"""

import numpy as np

from vastmesh.asset.decoding.codec import frame_checksum
from vastmesh.asset.encoding.batch import EncodedGroups
from vastmesh.asset.encoding.page_streams import encode_page
from vastmesh.asset.encoding.paging import fine_pages
from vastmesh.core.arrays import Array
from vastmesh.core.runs import starts_of


def with_early_pages(encoded: EncodedGroups) -> tuple[EncodedGroups, Array]:
    """Return a batch in which all levels but the last have early pages, and those pages' frames.

    The batch holds the first few levels of part of one mesh, and no root.
    """
    groups, words = encoded.groups.copy(), np.asarray(encoded.words)
    edges = np.column_stack([groups["first_word"], groups["first_word"] + groups["word_count"]])
    runs, frames = [words[start:end] for start, end in edges.tolist()], bytearray()
    for rows in fine_pages(groups, encoded.links):
        page = groups[rows]
        content, count = np.concatenate([runs[row] for row in rows]), page["cluster_count"].sum()
        clusters, faces = encode_page(content, int(count), not page["level"][0])
        page["frame_offset"], page["place_in_page"] = len(frames), np.arange(len(rows))
        page["frame_bytes"] = len(clusters), len(faces or b"")
        page["checksums"] = frame_checksum(clusters), frame_checksum(faces or b"")
        page["word_count"] = 0
        groups[rows] = page
        frames += clusters + (faces or b"")
    groups["first_word"] = starts_of(groups["word_count"])
    words = np.concatenate([runs[row] for row in np.flatnonzero(groups["word_count"])])
    return EncodedGroups(groups, encoded.links, words), np.frombuffer(frames, np.uint8)


def early_frames(groups: Array) -> tuple[int, int]:
    """Return where a batch's frames start if they follow its words, and their size, in bytes."""
    ends = groups["frame_offset"] + groups["frame_bytes"].sum(axis=1, dtype=np.int64)
    return 4 * int(groups["word_count"].sum()), int(ends.max())

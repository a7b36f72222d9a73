"""Compressing the pages of part of a mesh at once, in the job that made its groups.

That leaves the writer little to do. Compression holds the GIL half of its time, so it keeps few
threads busy unless it is spread among other work.
"""

import numpy as np

from vastmesh.asset.encoding.batch import EncodedGroups
from vastmesh.asset.encoding.page_streams import encode_page
from vastmesh.asset.encoding.paging import fine_pages


def with_early_pages(encoded: EncodedGroups) -> EncodedGroups:
    """Return a batch in which the words of all levels but the last are the frames of their pages.

    The batch holds the first few levels of part of one mesh, and no root.
    """
    groups, words = encoded.groups.copy(), np.asarray(encoded.words)
    edges = np.column_stack([groups["first_word"], groups["first_word"] + groups["word_count"]])
    runs = [words[start:end] for start, end in edges.tolist()]
    last = np.flatnonzero(groups["level"] == groups["level"].max())
    parts = [runs[row] for row in last]
    end = sum(map(len, parts))
    groups["first_word"][last] = np.cumsum(groups["word_count"][last]) - groups["word_count"][last]
    for rows in fine_pages(groups, encoded.links):
        page = groups[rows]
        content = np.concatenate([runs[row] for row in rows])
        clusters, faces = encode_page(
            content, int(page["cluster_count"].sum()), not page["level"][0]
        )
        frames = clusters + (faces or b"")
        parts.append(np.frombuffer(frames + bytes(-len(frames) % 4), np.int32))
        page["page_key"], page["place_in_page"] = page["key"][0], np.arange(len(rows))
        page["frame_bytes"] = len(clusters), len(frames) - len(clusters)
        page["first_word"], page["word_count"] = end, len(parts[-1])
        groups[rows], end = page, end + len(parts[-1])
    return EncodedGroups(groups, encoded.links, np.concatenate(parts))

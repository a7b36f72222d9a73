"""Moving the test of a WGSL loop from its start to its end.

lavapipe masks lanes, and leaves a loop only at its end. So a loop that tests first runs its whole
body once more with no lane left, and each level of nesting multiplies that. A `continuing` block
is no help: Mesa moves it to the start of the next round.
"""

import re

_HEAD = re.compile(r"( *)(?:for \((.*); (.*); (.*)\)|while (.*)) \{(?: *//.*)?")


def rotated(lines: list[str]) -> list[str]:
    """Rotate each `for` and `while` whose head is a line of its own, unless it has a `continue`."""
    lines = list(lines)
    continues = {number for number, line in enumerate(lines) if "continue;" in line}
    for first in reversed(range(len(lines))):  # Inner loops take their `continue`s first.
        if head := _HEAD.fullmatch(lines[first]):
            indent, start, test, step, only_test = head.groups("")
            last, test = lines.index(indent + "}", first), test or only_test
            if own := continues.intersection(range(first, last)):
                continues -= own
            else:
                lines[first] = f"{{ {start}; if {test} {{ loop {{ {{"
                lines[last] = f"}} {step}; if !({test}) {{ break; }} }} }} }}"
    return lines

"""Rewrites of WGSL for lavapipe, which runs eight threads as the lanes of a vector under a mask."""

import re
from collections.abc import Mapping

from vastmesh.gpu.structs import DType, array_fields

_LOOP = re.compile(r"( *)(?:for \((.*); (.*); (.*)\)|while (.*)) \{(?: *//.*)?")
_UNIFORM = re.compile(r"var<uniform> (\w+): ((\w+)|array<\w+, 1>);")


def rewritten(lines: list[str], entry: str, records: Mapping[str, DType]) -> str:
    return _with_hoisted_uniforms("\n".join(_with_rotated_loops(lines)), entry, records)


def _with_rotated_loops(lines: list[str]) -> list[str]:
    """Move the test of each `for` and `while` to its end, unless it has a `continue`.

    lavapipe leaves a loop only at its end. One that tests first runs its body once more with no
    lane left, and nesting multiplies that. Mesa moves a `continuing` block to the start too.
    """
    lines = list(lines)
    continues = {number for number, line in enumerate(lines) if "continue;" in line}
    for first in reversed(range(len(lines))):  # Inner loops take their `continue`s first.
        if head := _LOOP.fullmatch(lines[first]):
            indent, start, test, step, only_test = head.groups("")
            last, test = lines.index(indent + "}", first), test or only_test
            if own := continues.intersection(range(first, last)):
                continues -= own
            else:
                lines[first] = f"{{ {start}; if {test} {{ loop {{ {{"
                lines[last] = f"}} {step}; if !({test}) {{ break; }} }} }} }}"
    return lines


def _with_hoisted_uniforms(text: str, entry: str, records: Mapping[str, DType]) -> str:
    """Copy each uniform record, less its arrays, to a private variable when the kernel starts.

    Within any branch or loop lavapipe loads a uniform lane by lane.
    """
    copies, resets = "", ""
    for name, kind, record in _UNIFORM.findall(text):
        private = f"var<uniform> bound_{name}: {kind}; var<private> {name}:"
        text = text.replace(f"var<uniform> {name}:", private)
        for field in array_fields(records[record]) if record in records else ():
            text = re.sub(rf"\b{name}\.{field}\b", f"bound_{name}.{field}", text)
        copies += f"{name} = bound_{name}; "
        resets += f"{name} = {kind}(); "
    before, head, rest = text.partition(f"fn {entry}(")
    parameters, _, body = rest.partition(") {\n")
    groups = re.search(r"num_workgroups\) (\w+)", parameters)
    added = "" if groups else "@builtin(num_workgroups) group_counts: vec3u, "
    # The reset never happens. Mesa 22 would compile, and leak, a shader at every dispatch if it
    # had a private array and could tell that a branch depends on uniforms alone.
    never = f"{groups[1] if groups else 'group_counts'}.x == 0u"
    return f"{before}{head}{added}{parameters}) {{\n{copies}if {never} {{ {resets}}}\n{body}"

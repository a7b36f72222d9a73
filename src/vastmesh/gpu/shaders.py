"""Assembling WGSL files into compute pipelines.

A file is plain WGSL with these additions, each on a line of its own:

    #include name            another file, once
    #include name:part       its lines from `#part part` up to the next `#part`, if it has any
    #if NAME, #else, #endif  by one of the kernel's constants
    #each NAME line          the line once for each text in a constant, with that in place of $
    #choose NAME test line   the line for the first text whose test holds; the last is not tested
    #struct Name             the struct of a record type
    #record Name in words    that, and `load_Name(word)` over packed words
    #split name: type        a `SplitBuffer`, read as `name(index)`; a second such line is ignored
    #split name: type writable   that, and `store_name(index, value)`
    #last var<uniform> ...   bound after all others; for an array that no constant indexes

Storage and uniform variables carry no binding numbers: they are bound by name.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from vastmesh.core.cores import core_count
from vastmesh.core.errors import DeviceError
from vastmesh.gpu import lavapipe, native, structs
from vastmesh.gpu.device import Device
from vastmesh.gpu.split_buffer import SplitBuffer

Constant = bool | int | float | tuple[str, ...] | Callable[[Mapping[str, Any]], tuple[str, ...]]
"""A function gives the texts for `#each` and `#choose` from the kernel's other constants."""
Buffers = Mapping[str, Any]
"""Buffers and split buffers, by their names in the shaders."""

_VARIABLE = re.compile(r"var<(uniform|storage, read|storage, read_write)> (\w+):")
_MOST_UNIFORMS = 3
"""lavapipe 22.3 corrupts its own memory if a later one is read at a fixed offset."""
_BINDING_TYPES = {
    "uniform": "uniform",
    "storage, read": "read-only-storage",
    "storage, read_write": "storage",
}


class Kernel(NamedTuple):
    file: str
    entry: str
    constants: Mapping[str, Constant]


class Pipeline(NamedTuple):
    wgpu: Any
    layout: Any
    variables: tuple[tuple[str, int | None], ...]
    """The buffer at each binding, and which shard of it."""


@dataclass(frozen=True, eq=False)
class ShaderLibrary:
    """The WGSL files under a folder, with the record types and constants that they may name."""

    folder: Path
    records: Mapping[str, structs.DType]
    constants: Mapping[str, Constant]

    def pipelines(self, device: Device, kernels: list[Kernel], buffers: Buffers) -> list[Pipeline]:
        """Compile each distinct source text once, and all that are new side by side."""
        known = device.pipelines
        requests = self._requests(kernels, buffers)
        texts, new = {}, {}
        for request, kernel in zip(requests, kernels, strict=True):
            if request not in known:
                constants = {**self.constants, **kernel.constants}
                assembly = _Assembly(self, constants, buffers)
                text = texts[request] = (assembly.source(kernel.file, kernel.entry), kernel.entry)
                if text not in known:
                    new[text] = partial(_compile, device, *text, assembly.variables)
        if new:
            with ThreadPoolExecutor(core_count()) as threads:
                known.update(zip(new, threads.map(operator.call, new.values()), strict=True))
        known.update({request: known[text] for request, text in texts.items()})
        return [known[request] for request in requests]

    def has_pipelines(self, device: Device, kernels: list[Kernel], buffers: Buffers) -> bool:
        """Return whether `pipelines` would return at once."""
        return all(request in device.pipelines for request in self._requests(kernels, buffers))

    def _requests(self, kernels: list[Kernel], buffers: Buffers) -> list[tuple[object, ...]]:
        shards = [(n, b.bound_count) for n, b in buffers.items() if isinstance(b, SplitBuffer)]
        return [(self, k.file, k.entry, *k.constants.items(), *shards) for k in kernels]


class _Assembly:
    def __init__(
        self, library: ShaderLibrary, constants: Mapping[str, Constant], buffers: Buffers
    ) -> None:
        self.library, self.constants, self.buffers = library, constants, buffers
        self.mentions: Counter[str] = Counter()
        self.last_lines: list[str] = []
        self.variables: list[tuple[str, int | None, str]] = []

    def source(self, file: str, entry: str) -> str:
        lines = list(self._expand(file, [f"#include {file}"]))
        if sum(space == "uniform" for _, _, space in self.variables) > _MOST_UNIFORMS:
            raise ValueError(f"{file} has more than {_MOST_UNIFORMS} uniforms")
        lines += map(self._numbered, self.last_lines)
        if self.constants.get("FOR_LAVAPIPE"):
            text = lavapipe.rewritten(lines, entry, self.library.records)
        else:
            text = "\n".join(lines)
        # Only the constants that the text names, so that other kernels' options don't recompile it.
        named = sorted(set(re.findall(r"\b[A-Z][A-Z_0-9]+\b", text)) & self.constants.keys())
        return "".join(f"const {n} = {_literal(self.constants[n])};\n" for n in named) + text

    def _expand(self, file: str, lines: Iterable[str]) -> Iterator[str]:
        conditions: list[bool] = []
        for line in lines:
            if not line.startswith("#"):
                if all(conditions):
                    yield self._numbered(line)
                continue
            match line.split():
                case ["#if", name]:
                    conditions.append(all(conditions) and bool(self.constants[name]))
                case ["#else"]:
                    conditions[-1] = not conditions[-1]
                case ["#endif"]:
                    conditions.pop()
                case _ if not all(conditions):
                    pass
                case ["#include" | "#struct" | "#split", name, *_] if self._is_repeated(name):
                    pass
                case ["#include", name]:
                    yield from self._expand(name, _read(self.library.folder, name))
                case ["#each", name, *words]:
                    each = (" ".join(words).replace("$", text) for text in self._texts(name))
                    yield from self._expand(file, each)
                case ["#choose", name, test, *words]:
                    *tested, last = self._texts(name)
                    for text in tested:
                        yield f"if {test} {{ {' '.join(words)} }} else".replace("$", text)
                    yield f"{{ {' '.join(words)} }}".replace("$", last)
                case ["#last", *words]:
                    self.last_lines.append(" ".join(words))
                case ["#struct", name]:
                    yield structs.struct(name, self.library.records[name])
                case ["#record", name, "in", words]:
                    yield structs.record_loader(name, self.library.records[name], words)
                case ["#split", name, element, *flag] if flag in ([], ["writable"]):
                    yield from self._split(name.rstrip(":"), element, bool(flag))
                case _:
                    raise ValueError(f"{file}: unknown directive {line!r}")

    def _texts(self, name: str) -> tuple[str, ...]:
        value = self.constants[name]
        texts = value(self.constants) if callable(value) else value
        assert isinstance(texts, tuple)
        return texts

    def _is_repeated(self, name: str) -> bool:
        self.mentions[name] += 1
        return self.mentions[name] > 1

    def _numbered(self, line: str) -> str:
        match = _VARIABLE.match(line)
        return self._binding(match[2], None, match[1]) + line if match else line

    def _binding(self, name: str, shard: int | None, space: str) -> str:
        self.variables.append((name, shard, space))
        return f"@group(0) @binding({len(self.variables) - 1}) "

    def _split(self, name: str, element: str, is_writable: bool) -> Iterator[str]:
        buffer: SplitBuffer = self.buffers[name]
        length = buffer.shard_bytes // (16 if element.startswith("vec4") else 4)
        space = "storage, read_write" if is_writable else "storage, read"
        for shard in range(buffer.bound_count):
            binding = self._binding(name, shard, space)
            yield f"{binding}var<{space}> {name}_{shard}: array<{element}>;"
        yield f"fn {name}(i: u32) -> {element} {{"
        for shard in range(buffer.bound_count - 1, 0, -1):
            first = shard * length
            yield f"    if i >= {first}u {{ return {name}_{shard}[i - {first}u]; }}"
        yield f"    return {name}_0[i];\n}}"
        if is_writable:
            yield f"fn store_{name}(i: u32, value: {element}) {{"
            for shard in range(buffer.bound_count):
                place = f"i - {shard * length}u"
                yield f"    if {place} < {length}u {{ {name}_{shard}[{place}] = value; }}"
            yield "}"


@cache
def _files(folder: Path) -> list[Path]:
    return list(folder.rglob("*.wgsl"))


@cache
def _read(folder: Path, name: str) -> list[str]:
    file, _, part = name.partition(":")
    (path,) = [each for each in _files(folder) if each.name == f"{file}.wgsl"]
    text = path.read_text(encoding="utf-8")
    if part:
        text = text.partition(f"\n#part {part}\n")[2].partition("\n#part ")[0]
    return text.splitlines()


def _literal(value: Constant) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{int(value)}u" if isinstance(value, int) else f"{value!r}f"


def _compile(
    device: Device, source: str, entry: str, variables: list[tuple[str, int | None, str]]
) -> Pipeline:
    count, limit = sum(space != "uniform" for _, _, space in variables), device.binding_count_limit
    if count > limit:
        split = " and ".join(sorted({name for name, shard, _ in variables if shard}))
        advice = f"use less memory for {split}" if split else "request a device with more"
        raise DeviceError(
            f"{device.name} binds {limit} storage buffers, and `{entry}` needs {count}: {advice}"
        )
    entries = [
        {"binding": i, "visibility": "COMPUTE", "buffer": {"type": _BINDING_TYPES[space]}}
        for i, (_, _, space) in enumerate(variables)
    ]
    layout = device.wgpu.create_bind_group_layout(entries=entries)
    pipeline = device.wgpu.create_compute_pipeline(
        label=entry,
        layout=device.wgpu.create_pipeline_layout(bind_group_layouts=[layout]),
        compute={"module": native.shader_module(device.wgpu, source), "entry_point": entry},
    )
    return Pipeline(pipeline, layout, tuple((name, shard) for name, shard, _ in variables))

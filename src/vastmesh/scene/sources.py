"""The files behind what a scene shows, which no output may replace."""

from collections.abc import Iterator
from pathlib import Path

from vastmesh.asset import Asset, is_url
from vastmesh.bake.cache import own_sources_of, stamps_of
from vastmesh.formats.writing import texture_files
from vastmesh.scene.content import Content, LodChain
from vastmesh.scene.environment_map import EnvironmentMap
from vastmesh.scene.overrides import Overrides
from vastmesh.scene.snapshot import Snapshot
from vastmesh.world import Foliage, Terrain
from vastmesh.world.foliage.scatter import Scatter

Source = Content | Overrides | EnvironmentMap


def contents_of(snapshot: Snapshot) -> list[Source]:
    """Return each model once, the terrains under foliage, overrides, and the environment map."""
    states = snapshot.batches.states.values()
    plantings = [s.instances.planting for s in states if isinstance(s.instances, Foliage)]
    contents: list[Source] = [state.content for state in states]
    contents += [state.overrides for state in states if state.overrides.material]
    contents += [planting.terrain for planting in plantings if isinstance(planting, Scatter)]
    contents += filter(None, [snapshot.lighting.environment])
    return list({id(content): content for content in contents}.values())


def source_files(*contents: Source) -> Iterator[Path]:
    """Yield every local file that the models read, or are known to have been baked from."""
    for content in contents:
        match content:
            case Asset():
                if not is_url(content.location):
                    yield Path(content.location)
                    yield from stamps_of(content)
                    yield from own_sources_of(content)
            case EnvironmentMap(image=Path() as path):
                yield path
            case LodChain():
                yield from source_files(*content.meshes)
            case Terrain():
                yield from content.files
                yield from texture_files(content.material)
            case _:
                yield from texture_files(getattr(content, "material", None))

// Handing triangles, and squares of their pixels, on to the later rasterisers.

#include queues
#include step

var<storage, read_write> tile_groups: array<atomic<u32>>;

// `tile` counts from the first of the triangle's own.
fn put_tile(index: u32, id: u32, tile: vec2u) {
    let queue = QUEUE_TILES + step.phase;
    put(queue, index, vec2u(id, tile.x | (tile.y << 16u)));
    let rows = rows_opened(queue, index, RASTER_THREADS / TILE_THREADS);
    if rows != 0u {
        atomicMax(&tile_groups[3u * step.phase + 1u], rows);
    }
}

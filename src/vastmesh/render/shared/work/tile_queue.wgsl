// Handing triangles, and squares of their pixels, on to the later rasterisers.

#include queues
#include step

var<storage, read_write> tile_groups: array<atomic<u32>>;

// `first_pixel` has x and y in 16 bits each. NONE stands for all of a medium triangle.
fn put_tile(index: u32, id: u32, first_pixel: u32) {
    let queue = QUEUE_TILES + step.phase;
    put(queue, index, vec2u(id, first_pixel));
    let rows = rows_opened(queue, index, RASTER_THREADS / TILE_THREADS);
    if rows != 0u {
        atomicMax(&tile_groups[3u * step.phase + 1u], rows);
    }
}

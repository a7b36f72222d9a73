// Some threads cut a large triangle into tiles, and keep those that it may touch.

#include coverage
#include tile_queue

// The least and the greatest ray of a tile, with a pixel to spare for rounding.
fn rays_of_tile(view: u32, low: vec2i, high: vec2i) -> vec4f {
    var range = vec4f(FAR_RAY, FAR_RAY, -FAR_RAY, -FAR_RAY);
    for (var i = 0; i < 4; i++) {
        let ray = ray_at(view, select(low, high, vec2<bool>((i & 1) != 0, i > 1)));
        range = vec4f(min(range.xy, ray), max(range.zw, ray));
    }
    // A lens bends a tile's sides out between its corners, though by less than the tile is wide.
    let extent = range.zw - range.xy;
    let spare = 1.0 + select(0.0, max(extent.x, extent.y), LENS);
    return range + vec4f(-spare, -spare, spare, spare);
}

// Inside a triangle all three weights have one sign. Each is linear in the ray, so the corners of
// a range tell whether one weight is negative, and another positive, all over it.
fn triangles_may_touch(corners: mat3x3f, range: vec4f) -> bool {
    var below = vec3<bool>(true);
    var above = vec3<bool>(true);
    for (var i = 0; i < 4; i++) {
        let p = products_at(corners, select(range.xy, range.zw, vec2<bool>((i & 1) != 0, i > 1)));
        below &= p.first < p.second;
        above &= p.first > p.second;
    }
    return !(any(below) && any(above));
}

@compute @workgroup_size(RASTER_THREADS)
fn raster_large(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let queue = QUEUE_LARGE + step.phase;
    let index = item_number(group, thread, CUT_THREADS);
    if index >= queue_length(queue) {
        return;
    }
    let triangle = triangle_named(item_at(queue, index).x);
    let rect = bounds_of(triangle.flags, triangle.corners, triangle.radius, triangle.view);
    let tiles = vec2u((rect.high - rect.low) / TILE_SIDE + 1);
    for (var i = thread % CUT_THREADS; i < tiles.x * tiles.y; i += CUT_THREADS) {
        let low = rect.low + TILE_SIDE * vec2i(vec2u(i % tiles.x, i / tiles.x));
        let rays = rays_of_tile(triangle.view, low, min(low + TILE_SIDE - 1, rect.high));
        var is_touched: bool;
#choose ELEMENTS is_$(triangle.flags) is_touched = $_may_touch(triangle.corners, rays);
        if is_touched {
            put_tile(reserve(QUEUE_TILES + step.phase, 1u), triangle.id, u32(low.x | (low.y << 16u)));
        }
    }
}

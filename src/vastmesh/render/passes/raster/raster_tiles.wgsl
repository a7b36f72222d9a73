// A few threads draw a medium triangle, or one tile of a large one, in lines.

#include coverage
#include spans

@compute @workgroup_size(RASTER_THREADS)
fn raster_tiles(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let queue = QUEUE_TILES + step.phase;
    // Few tiles would leave most of a GPU idle, so each then gets more threads.
    let sharing = TILE_THREADS * select(1u, FEW_TILE_FACTOR, queue_length(queue) <= FEW_TILES);
    let index = item_number(group, thread, sharing);
    if index >= queue_length(queue) {
        return;
    }
    let item = item_at(queue, index);
    let triangle = triangle_named(item.x);
    let rect = bounds_of(triangle.flags, triangle.corners, triangle.radius, triangle.view);
    // Each kernel may round `rect` its own way, so nothing here relies on another's.
    let is_whole = item.y == NONE;
    let low = select(vec2i(vec2u(item.y & 0xffffu, item.y >> 16u)), rect.low, is_whole);
    let last = in_lines(select(min(rect.high, low + TILE_SIDE - 1), rect.high, is_whole) - low);
    let crossings = crossings_of(triangle.corners, ray_at(triangle.view, low));
    for (var line = i32(thread % sharing); line <= last.y; line += i32(sharing)) {
        let span = select(span_of(crossings, line, last.x), vec2i(0, last.x), LENS);
        for (var start = span.x; start <= span.y; start += SMALL_PIXELS) {
            let end = min(start + SMALL_PIXELS - 1, span.y);
            draw_rect(triangle, Rect(low + in_lines(vec2i(start, line)), low + in_lines(vec2i(end, line))));
        }
    }
}

// A thread draws a small triangle itself, and passes the larger ones on.

#include coverage
#include tile_queue
#if SIEVES
#include sieve
#endif

var<storage, read_write> large_groups: array<atomic<u32>>;

// A bit for each of a thread's turns whose element is left for a tile, and for several.
var<private> left_over: vec2u;
var<private> skipped_turns: u32;

fn draw_element(piece: Piece, first_id: u32, t: u32, turn: u32) {
    let corners = in_ray_space(piece, positions_of(piece, corners_of(piece, t).vertices));
    let rect = bounds_of(piece.flags, corners, piece.radius * views[piece.view].focal, piece.view);
    if is_empty(rect) {
        return;
    }
    let size = rect.high - rect.low + 1;
    let crosses_the_eye = any(transpose(corners)[2] <= vec3f(0.0));
    if size.x * size.y <= SMALL_PIXELS && !crosses_the_eye {
        draw_rect(triangle_of(piece, first_id + t, corners), rect);
    } else if step.index == 0u && is_in_share(hash(label_of(piece)) + t, frame.triangle_share) {
        left_over |= select(vec2u(0u, 1u), vec2u(1u, 0u), all(size <= vec2i(TILE_SIDE))) << vec2u(turn);
    }
}

// Queues what is left over from a thread whose turns took every `stride`-th id from the first.
fn pass_on(first_id: u32, stride: u32) {
    if all(left_over == vec2u(0u)) {
        return;
    }
    var index = reserve(QUEUE_TILES + step.phase, countOneBits(left_over.x));
    for (var turns = left_over.x; turns != 0u; turns &= turns - 1u) {
        put_tile(index, first_id + stride * firstTrailingBit(turns), NONE);
        index++;
    }
    let queue = QUEUE_LARGE + step.phase;
    index = reserve(queue, countOneBits(left_over.y));
    for (var turns = left_over.y; turns != 0u; turns &= turns - 1u) {
        put(queue, index, vec2u(first_id + stride * firstTrailingBit(turns), 0u));
        let rows = rows_opened(queue, index, RASTER_THREADS / CUT_THREADS);
        if rows != 0u {
            atomicMax(&large_groups[3u * step.phase + 1u], rows);
        }
        index++;
    }
}

fn triangles_rasterise(piece: Piece, first_id: u32, lane: u32) {
    let turn_count = (piece.triangle_count + PIECE_THREADS - 1u - lane) / PIECE_THREADS;
    for (var turns = ((1u << turn_count) - 1u) & ~skipped_turns; turns != 0u; turns &= turns - 1u) {
        let turn = firstTrailingBit(turns);
        draw_element(piece, first_id, lane + turn * PIECE_THREADS, turn);
    }
    pass_on(first_id + lane, PIECE_THREADS);
}

#each PRIMITIVES #include $:small

@compute @workgroup_size(RASTER_THREADS)
fn raster_small(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let queue = QUEUE_VISIBLE + step.phase;
    let index = item_number(group, thread, PIECE_THREADS);
    var piece: Piece; // of no elements, past the end of the list
    if index < queue_length(queue) {
        piece = piece_of(item_at(queue, index));
    }
#if SIEVES
    skipped_turns = sieve(piece, thread);
#endif
    let first_id = (frame.queues[queue].x + index) << TRIANGLE_BITS;
#choose ELEMENTS is_$(piece.flags) $_rasterise(piece, first_id, thread % PIECE_THREADS);
}

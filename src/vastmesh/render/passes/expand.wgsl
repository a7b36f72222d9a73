// Turns each visible instance into a draw, and queues the nodes where its traversal starts.

#include placement
#include selection

var<storage, read_write> cluster_groups: array<u32>;
var<storage, read_write> large_groups: array<u32>;
var<storage, read_write> tile_groups: array<u32>;

// Rows of workgroups that always run, so that `raster_tiles` can give few tiles more threads.
const FEW_TILE_THREADS = FEW_TILES * FEW_TILE_FACTOR * TILE_THREADS;
const FEW_TILE_ROWS = (FEW_TILE_THREADS - 1u) / (RASTER_THREADS * DISPATCH_ROW) + 1u;

// Each of the rasterisers' indirect dispatches has an (x, y, z) for either phase.
fn reset_dispatches(word: u32) {
    if word < 6u {
        let value = vec3u(DISPATCH_ROW, 0u, 1u)[word % 3u];
        cluster_groups[word] = value;
        large_groups[word] = value;
        tile_groups[word] = select(value, FEW_TILE_ROWS, word % 3u == 1u);
    }
}

fn draw_of(item: vec2u) -> Draw {
    let block = block_at(item.x);
    let view = view_of_block(item.x);
    let batch = batch_seen_by(block, eye_of(view));
    let slot = block.first_slot + item.y;
    let placement = placement_of(block, batch, slot / batch.part_count, eye_of(view), false);
    let part = batch.parts + (placement.first_part + slot % batch.part_count) * Part_WORDS;
    var draw = draw_from(placement, part, transpose(views[view].rays_from_world));
    draw.view = view;
    return draw;
}

fn verdict_on(draw: Draw) -> u32 {
    let shape = load_Shape(draw.shape);
    if draw.scale == 0.0 || unpack2x16float(draw.tint_fade.y).y <= 0.0 {
        return HIDDEN;
    }
    let m = transpose(draw.rays_from_shape);
    return judge(m, shape.box_center, shape.box_half, view_index(draw.view));
}

fn start(index: u32, draw: Draw) {
    let shape = load_Shape(draw.shape);
    let m = transpose(draw.rays_from_shape);
    let gauge = gauge_of(m, draw.scale, view_index(draw.view), draw.rules);
#choose PRIMITIVES is_$(shape.flags) $_start(index, draw, shape, gauge);
}

@compute @workgroup_size(SELECT_THREADS)
fn expand(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
    reset_dispatches(thread.x);
    let length = queue_length(QUEUE_INSTANCES);
    for (var i = thread.x; i < length; i += groups.x * SELECT_THREADS) {
        let item = item_at(QUEUE_INSTANCES, i);
        if !is_for_this_variant(batch_of(block_at(item.x))) {
            continue;
        }
        let draw = draw_of(item);
        let verdict = verdict_on(draw);
        if verdict == HIDDEN {
            continue;
        }
        let index = reserve(QUEUE_DRAWS, 1u);
        if index >= frame.queues[QUEUE_DRAWS].y {
            continue;
        }
        draws[index] = draw;
        if verdict == VISIBLE {
            reserve(COUNT_INSTANCES, 1u);
            start(index, draw);
        } else {
            push(QUEUE_DEFERRED, vec2u(index, 0u));
        }
    }
}

@compute @workgroup_size(SELECT_THREADS)
fn expand_deferred(
    @builtin(global_invocation_id) thread: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let length = queue_length(QUEUE_DEFERRED);
    for (var i = thread.x; i < length; i += groups.x * SELECT_THREADS) {
        let index = item_at(QUEUE_DEFERRED, i).x;
        let draw = draws[index];
        if verdict_on(draw) == VISIBLE {
            reserve(COUNT_INSTANCES, 1u);
            start(index, draw);
        }
    }
}

// `trace(ray)`: the nearest hit of a ray in the scene or, with ANY_HIT, the first that is found.
//
// It reports each page that the ray reaches, goes on past those that are missing, and skips those
// that an earlier pass has done. Boxes only choose what to test, and have room for all rounding.
//
// A ray walks the world's trees to an instance, its model's tree to a part, and that mesh's trees
// to leaves. All its state is private, so that it can pause while other threads take new rays.
// Loops test at their end, since lavapipe runs a whole body once more to leave one at its start.

#include leaves
#include placement

// Each `next` is where that walk goes on. With NONE it goes on from the stack, or has ended.
var<private> in_world: Walk;
var<private> next_in_world: u32;
var<private> in_model: Walk; // with PARTS; its `bottom` is NONE while the ray is in no model
var<private> in_mesh: Walk;
var<private> next_in_mesh: u32;

// Of the instance that the ray is in.
var<private> placed: Placement;
var<private> placed_batch: Batch;
var<private> place: vec3u; // the first three words of `Found.place`

#if REFILLS
const WORLD_STEPS = 8u; // after which the threads that have reached an instance go on

fn thread_count(holds: bool) -> u32 {
    return dot(countOneBits(subgroupBallot(holds)), vec4u(1u));
}
#else
const WORLD_STEPS = NONE;
#endif

// Returns where the ray starts in the instance's model, or NONE. `start` is from its batch's leaf.
fn enter_instance(batch_number: u32, cell: u32, index: u32, start: u32) -> u32 {
    let block = block_in(batch_number, cell);
    let batch = batch_seen_by(block, ray.eye);
    placed = placement_of(block, batch, index, ray.eye, ray.ignores_distance);
    placed_batch = batch;
    place = vec3u(batch_number, index, cell);
    let fade = unpack2x16float(placed.tint_fade.y).y;
    if !is_shown(block, batch, index, placed.distance_squared) || fade <= ray.dither {
        return NONE;
    }
    if PARTS {
        let m = placed.world_from_model;
        let scale = max(largest_stretch(linear_part(m)), 1e-30);
        in_model = walk_in(compose(ray.rays_from_world, m), scale, vec3f(batch.radius));
    }
    return start + placed.first_part;
}

// A landing ray passes over other plants, and one that looks for a plant over all else. Models may
// lie on each other, as overlapping scans do, and it must then land on the upper; plants only cross.
fn is_other_plant(walk: Walk, at: u32) -> bool {
    let is_plant = LANDING && FOLIAGE && is_leaf(at) && (at & REF_PAGED) != 0u;
    return is_plant && ray.home.x != NONE && paged_leaf(walk, at).x != ray.home.y;
}

// Walks on in the world. Returns what `enter_instance` does if it reaches one, or else NONE.
fn enter_next_instance() -> u32 {
    in_model.bottom = NONE;
#if ONE_INSTANCE
    let batch = trees(next_in_world & REF_INDEX);
    next_in_world = NONE;
    return enter_instance(batch.y, NONE, 0u, batch.z);
#else
    var walk = in_world;
    walk.is_in_world = true; // As a constant, for the compiler.
    var at = next_in_world;
    loop {
        if at == NONE {
            at = resume(&walk);
        }
        at = next_leaf(&walk, at, WORLD_STEPS);
        if !is_other_plant(walk, at) {
            break;
        }
        at = NONE;
    }
    in_world = walk;
    next_in_world = select(at, NONE, is_leaf(at));
    if !is_leaf(at) {
        return NONE;
    }
    let is_plant = FOLIAGE && (at & REF_PAGED) != 0u;
    var leaf = vec3u(0u, walk.batch);
    if is_plant {
        leaf.x = paged_leaf(walk, at).x;
    } else {
        let own = trees(at & REF_INDEX).xyz;
        leaf = select(vec3u(own.x, walk.batch), own, WORLDS && own.z != 0u);
    }
    return enter_instance(leaf.y, select(NONE, walk.detail, is_plant), leaf.x, leaf.z);
#endif
}

// `leaf` is one of a model's tree of parts. Returns the root of its mesh, or NONE.
fn enter_part(leaf: vec4u) -> u32 {
    if PARTS {
        place.y = placed.index * placed_batch.part_count + leaf.x - placed.first_part;
    }
    draws[0] = draw_from(placed, placed_batch.parts + leaf.x * Part_WORDS, ray.rays_from_world);
    let shape = load_Shape(draws[0].shape);
    let scale = draws[0].scale;
    if scale == 0.0 {
        return NONE;
    }
#choose PRIMITIVES is_$(shape.flags) if !$_is_reached(shape) { return NONE; }
    let far = abs(shape.box_center) + shape.box_half;
    in_mesh = walk_in(transpose(draws[0].rays_from_shape), scale, far);
    if CUTS && leaf.z != NONE && (draws[0].rules & RULE_FULL_DETAIL) == 0u {
        let exponent = bitcast<u32>(ray.tolerance / scale) >> 23u;
        let cut = clamp(exponent, 126u, 125u + CUT_COUNT) - 126u;
        return trees(leaf.z + cut / 4u)[cut % 4u];
    }
    return leaf.y;
}

// Walks on towards the next mesh, and returns its root if it gets there, or else NONE.
fn enter_next_mesh() -> u32 {
    var at = NONE;
    if !PARTS || stack_size <= in_model.bottom {
        at = enter_next_instance();
    }
    if PARTS && in_model.bottom != NONE {
        var walk = in_model;
        if at == NONE {
            at = resume(&walk);
        }
        at = next_leaf(&walk, at, NONE);
    }
    if at == NONE {
        return NONE;
    }
    return enter_part(trees(at & REF_INDEX));
}

// Goes through the next mesh. With REFILLS it pauses once too few threads are left in theirs.
fn trace_further() {
#if REFILLS
    let fewest = thread_count(true) * BUSY_THREADS / 32u;
#endif
    var at = select(NONE, next_in_mesh, REFILLS);
    if at == NONE {
        at = enter_next_mesh();
    }
    var walk = in_mesh;
    if at != NONE {
        loop {
            at = next_leaf(&walk, at, NODE_STEPS);
            if is_leaf(at) {
                test_leaf(walk, at, place);
                at = resume(&walk);
            }
            var stops = at == NONE || is_finished();
#if REFILLS
            stops |= thread_count(!stops) < fewest;
#endif
            if stops {
                break;
            }
        }
    }
    in_mesh = walk;
    next_in_mesh = at;
    found.is_open &= !is_finished();
}

// For the private `ray`, to improve on `found`.
fn start_tracing() {
    stack_size = 0u;
    miss_count = 0.0;
    in_world = walk_in_world();
    next_in_world = frame.tree_root;
    in_model.bottom = NONE;
    next_in_mesh = NONE;
    if WORLDS { // The tree over this world's instances follows the scene's.
        stack[0] = vec2u(frame.world_roots + ray.eye.world, 4u);
        stack_size = 1u;
    }
}

fn is_traced() -> bool {
    return is_finished() || (stack_size == 0u && next_in_world == NONE && next_in_mesh == NONE);
}

fn trace_scene() {
    start_tracing();
    loop {
        trace_further();
        if (ONE_INSTANCE && !PARTS && !REFILLS) || is_traced() {
            break;
        }
    }
}

fn trace(given: Ray) -> Found {
    ray = given;
    found = Found(0u, given.far, 0u, NONE, vec4u(0u), false);
    trace_scene();
    return found;
}

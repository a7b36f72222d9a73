// `trace(ray)`: the nearest hit of a ray in the scene or, with ANY_HIT, the first that is found.
//
// It reports each page that the ray reaches, goes on past those that are missing, and skips those
// that an earlier pass has done. Boxes only choose what to test, and have room for all rounding.
//
// Threads in step wait for each other at the end of each loop, so the loops nest from the commonest
// work to the rarest: nodes, leaves, parts, instances. All test at their end, since
// lavapipe runs a whole body once more to leave a loop that tests at its start.

#include leaves
#include placement

fn visit_mesh(start: u32, given: Walk, place: vec3u) {
    var walk = given;
    var at = start;
    loop {
        at = next_leaf(&walk, at, NODE_STEPS);
        if at >= REF_LEAF && at != NONE {
            test_leaf(walk, at, place);
            at = resume(&walk);
        }
        if at == NONE || is_finished() {
            break;
        }
    }
}

// `leaf` is one of a model's tree of parts.
fn visit_part(placement: Placement, batch: Batch, leaf: vec4u, place: vec3u) {
    draws[0] = draw_from(placement, batch.parts + leaf.x * Part_WORDS, ray.rays_from_world);
    let shape = load_Shape(draws[0].shape);
    let scale = draws[0].scale;
    if scale == 0.0 {
        return;
    }
#choose PRIMITIVES is_$(shape.flags) if !$_is_reached(shape) { return; }
    var at = leaf.y;
    if CUTS && leaf.z != NONE && (draws[0].rules & RULE_FULL_DETAIL) == 0u {
        let exponent = bitcast<u32>(ray.tolerance / scale) >> 23u;
        let cut = clamp(exponent, 126u, 125u + CUT_COUNT) - 126u;
        at = trees(leaf.z + cut / 4u)[cut % 4u];
    }
    let far = abs(shape.box_center) + shape.box_half;
    visit_mesh(at, walk_in(transpose(draws[0].rays_from_shape), scale, far), place);
}

// Traces the ray through one instance. `start` is its model's, from its batch's leaf.
fn visit_instance(batch_number: u32, cell: u32, index: u32, start: u32) {
    let block = block_in(batch_number, cell);
    let batch = batch_seen_by(block, ray.eye);
    let placement = placement_of(block, batch, index, ray.eye, ray.ignores_distance);
    let fade = unpack2x16float(placement.tint_fade.y).y;
    if !is_shown(block, batch, index, placement.distance_squared) || fade <= ray.dither {
        return;
    }
    var at = start + placement.first_part;
#if PARTS
    let m = placement.world_from_model;
    let scale = max(largest_stretch(linear_part(m)), 1e-30);
    var walk = walk_in(compose(ray.rays_from_world, m), scale, vec3f(batch.radius));
    loop {
        at = next_leaf(&walk, at, NONE);
        if at != NONE {
            let leaf = trees(at & REF_INDEX);
            let slot = index * batch.part_count + leaf.x - placement.first_part;
            visit_part(placement, batch, leaf, vec3u(batch_number, slot, cell));
            at = resume(&walk);
        }
        if at == NONE || is_finished() {
            break;
        }
    }
#else
    visit_part(placement, batch, trees(at & REF_INDEX), vec3u(batch_number, index, cell));
#endif
}

// A landing ray passes over other plants, and one that looks for a plant over all else. Models may
// lie on each other, as overlapping scans do, and must then land on the upper; plants only cross.
fn next_instance(walk: ptr<function, Walk>, start: u32) -> u32 {
    var at = start;
    loop {
        at = next_leaf(walk, at, NONE);
        let is_plant = LANDING && FOLIAGE && at != NONE && (at & REF_PAGED) != 0u;
        if !is_plant || ray.home.x == NONE || paged_leaf(*walk, at).x == ray.home.y {
            break;
        }
        at = resume(walk);
    }
    return at;
}

// `at` is a leaf of a batch's tree or of a world's.
fn visit_leaf_in_world(walk: Walk, at: u32) {
    let is_plant = FOLIAGE && (at & REF_PAGED) != 0u;
    var leaf = vec3u(0u, walk.batch);
    if is_plant {
        leaf.x = paged_leaf(walk, at).x;
    } else {
        let own = trees(at & REF_INDEX).xyz;
        leaf = select(vec3u(own.x, walk.batch), own, WORLDS && own.z != 0u);
    }
    visit_instance(leaf.y, select(NONE, walk.detail, is_plant), leaf.x, leaf.z);
}

// Traces the private `ray`, and improves on `found`.
fn trace_scene() {
    stack_size = 0u;
    miss_count = 0.0;
    var walk = walk_in_world();
    var at = frame.tree_root;
    if WORLDS { // The tree over this world's instances follows the scene's.
        stack[0] = vec2u(frame.world_roots + ray.eye.world, 4u);
        stack_size = 1u;
        if at == NONE {
            at = resume(&walk);
        }
    }
    loop {
        at = next_instance(&walk, at);
        if at != NONE {
            visit_leaf_in_world(walk, at);
            at = resume(&walk);
        }
        if at == NONE || is_finished() {
            break;
        }
    }
    found.is_open &= !is_finished();
}

fn trace(given: Ray) -> Found {
    ray = given;
    found = Found(0u, given.far, 0u, NONE, vec4u(0u), false);
    trace_scene();
    return found;
}

// A ray, what it has found, and the pages that it has asked for.

#include instances
#include pages

struct Ray {
    eye: Eye,
    rays_from_world: Affine,
    world_from_rays: mat3x3f,
    focal: f32,
    slope: vec2f, // the ray of a pixel
    steps: mat2x2f, // to the neighbours' slopes; zeros sample masks at their finest level
    dither: f32, // instances that have faded this far are not hit
    ignores_distance: bool, // no culling, fading or level of a chain by distance
    near: f32, // a hit must lie deeper
    far: f32,
    is_segment: bool, // surfaces that its ends lie on are not hit
    tolerance: f32, // with CUTS: how far the surface may lie from the source, in scene units
    home: vec2u, // with LANDING: the batch of the surface that it looks for, or NONE, and its index
}

// Of equally deep triangles the one with the greatest label wins, wherever their pages lie.
struct Found {
    key: u32, // as in the visibility buffer; 0 until something is hit
    depth: f32, // beyond which nothing can win
    least_label: u32, // that a triangle at this depth needs to win
    triangle: u32, // of its piece; NONE if this call has hit nothing
    place: vec4u, // batch, slot, foliage cell, and the second word of its piece's item
    is_open: bool, // a missing page, or a skipped cell, may hold something nearer
}

var<private> ray: Ray;
var<private> found: Found;
var<private> found_normal: vec3f; // with LANDING: of the triangle that was found, in ray space
var<private> miss_count: f32;

// Priorities in the feedback. A page is worth more the sooner a ray misses it.
const USED = 1.5;

// A ray from a point along a unit direction, on which depth is distance.
fn ray_from(eye: Eye, direction: vec3f, far: f32) -> Ray {
    let axes = axes_along(direction);
    let rows = transpose(axes);
    let rays_from_world = Affine(rows[0], rows[1], rows[2], vec3f(0.0));
    return Ray(eye, rays_from_world, axes, 1.0, vec2f(), mat2x2f(), 0.5, true, 0.0, far, false, 0.0, vec2u());
}

// A back counts as a little deeper than it is.
fn last_depth(key: u32) -> f32 {
    return bitcast<f32>(~key >> 1u);
}

fn is_finished() -> bool {
    return ANY_HIT && found.triangle != NONE;
}

// Reports a page that the ray has reached, and tells whether to go into it.
fn reaches(page: u32, is_ready: bool, flags: u32) -> bool {
    if (page_table[page] & ENTRY_DONE) != 0u {
        found.is_open |= flags == REQUEST_CELL;
        return false;
    }
    let priority = select(2.0 + f32(FIRST_MISS) / (1.0 + miss_count), USED, is_ready);
    report_page(page, bitcast<u32>(priority), flags | select(REQUEST_UNMET, 0u, is_ready));
    miss_count += f32(!is_ready);
    found.is_open |= !is_ready;
    return is_ready;
}

// The depths whose boxes this pass visits. After `was_cut_short`, passes share the range of floats.
fn stretch() -> vec2f {
    if !LIMITS_LOOPS {
        return vec2f(0.0, 3e38);
    }
    let share = frame.group_share;
    let bits = (share.x + vec2u(0u, 1u)) << vec2u(countLeadingZeros(share.y));
    return bitcast<vec2f>(min(bits, vec2u(0x7f000000u)));
}

// Mesa 22 ends all loops once an invocation has been through 65,535 iterations. Call this after
// tracing: if it is true, the result is worthless and the host will split the work.
fn was_cut_short() -> bool {
    if !LIMITS_LOOPS {
        return false;
    }
    var turns = 0u; // At least 8, unless the loop is ended. The compiler may peel off a few.
    for (var bits = frame.size.x | 0xff000000u; bits != 0u; bits &= bits - 1u) {
        turns++;
    }
    if turns < 8u {
        atomicStore(&feedback.counts[COUNT_STALLS], 1u);
    }
    return turns < 8u;
}

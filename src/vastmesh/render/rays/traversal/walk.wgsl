// A ray's walk through one tree, from node to node and through portals, up to its next leaf.

#include nodes
#include ray
#include resident_trees

// For each level, the link of a node and its children that are still to be visited: two bits each
// below a leading 1, in the low byte of the nearest one's depth.
var<private> stack: array<vec2u, STACK_LEVELS>;
var<private> stack_size: u32;

// A ray in the space of one tree, and the portal that it last went through.
struct Walk {
    origin: vec3f,
    origin_low: vec3f,
    inverse: vec3f, // of the direction, by which depth grows
    slack: vec3f, // the depth in which it crosses the rounding of a triangle's test
    cone: vec3f, // with POINTS: by how much that depth grows with each unit of its own
    is_in_world: bool,
    onset: f32, // with FOLIAGE: the depths between which its tree may hold a hit
    limit: f32,
    bottom: u32, // of its part of the stack; in the world, of its batch's
    tree_word: u32,
    page_word: u32,
    detail: u32,
    batch: vec2u, // in the world: the number of the one that it is in, and its model's start
}

// In the world's axes, from the eye.
fn ray_start() -> vec3f {
    return select(vec3f(0.0), ray.world_from_rays * vec3f(ray.slope, 0.0), ORTHOGRAPHIC);
}

fn ray_direction() -> vec3f {
    return ray.world_from_rays * vec3f(select(ray.slope, vec2f(0.0), ORTHOGRAPHIC), 1.0);
}

fn inverse_of(direction: vec3f) -> vec3f {
    let size = max(abs(direction), vec3f(1e-12 * largest(abs(direction))));
    return select(vec3f(1.0), vec3f(-1.0), direction < vec3f(0.0)) / size;
}

fn rounding_in(m: Affine, far: vec3f) -> vec3f {
    return 5e-7 * (abs(m[0]) * far.x + abs(m[1]) * far.y + abs(m[2]) * far.z + abs(m[3]));
}

// A ray meets every point in its pixel, and in the user's size. So boxes are tested against a cone.
// `from_rays` takes a step across the ray into the tree's space.
fn widened(given: Walk, from_rays: mat3x3f) -> Walk {
    var walk = given;
    let across = mat2x3f(abs(from_rays[0] * walk.inverse), abs(from_rays[1] * walk.inverse));
    let square = across * (abs(ray.steps[0]) + abs(ray.steps[1])) * (1.01 * frame.point_half_side);
    walk.slack += across * vec2f(frame.point_radius * ray.focal) + square * f32(ORTHOGRAPHIC);
    walk.cone = square * f32(!ORTHOGRAPHIC);
    return walk;
}

// `far` bounds the coordinates in the tree, and `scale` is about how much `m` stretches them.
fn walk_in(m: Affine, scale: f32, far: vec3f) -> Walk {
    let shrink = vec3f(vec2f(1.0 / ray.focal), 1.0) / scale;
    var linear = mat3x3f(m[0] * shrink, m[1] * shrink, m[2] * shrink);
    var turn = cofactors(linear);
    let area = largest(abs(turn[0]) + abs(turn[1]) + abs(turn[2]));
    if abs(dot(linear[0], turn[0])) < 1e-7 * area {
        // A shape that is squashed flat is given a thickness within rounding, and so an inverse.
        linear += turn * (2e-7 / area);
        turn = cofactors(linear);
    }
    let volume = dot(linear[0], turn[0]);
    let back = turn * (select(1.0, -1.0, volume < 0.0) / max(abs(volume), 1e-12));
    let start = select(vec3f(0.0), vec3f(ray.slope, 0.0), ORTHOGRAPHIC);
    let along = vec3f(select(ray.slope, vec2f(0.0), ORTHOGRAPHIC), 1.0);
    let rounding = rounding_in(m, far);
    let sideways = (rounding + vec3f(abs(along.xy) * rounding.z, 0.0)) * shrink;
    var walk: Walk;
    walk.origin = ((start - m[3]) * shrink) * back;
    walk.inverse = inverse_of((along * shrink) * back);
    walk.slack = sideways * mat3x3f(abs(back[0]), abs(back[1]), abs(back[2])) * abs(walk.inverse);
    // What is squashed to a line has no area to hit.
    walk.limit = select(-1.0, 3e38, area > 1e-12);
    walk.bottom = stack_size;
    walk.detail = NONE;
    if POINTS {
        let rows = transpose(back);
        return widened(walk, mat3x3f(rows[0] * shrink.x, rows[1] * shrink.y, vec3f()));
    }
    return walk;
}

fn walk_in_world() -> Walk {
    var walk: Walk;
    walk.origin = ray.eye.high;
    walk.origin_low = ray.eye.low + ray_start();
    walk.inverse = inverse_of(ray_direction());
    walk.slack = 4e-6 * largest(abs(ray_start())) * abs(walk.inverse);
    if POINTS {
        walk = widened(walk, ray.world_from_rays);
    }
    walk.is_in_world = true;
    walk.limit = 3e38;
    return walk;
}

fn node_at(walk: Walk, at: u32) -> TreeNode {
    if select(PAGED, FOLIAGE, walk.is_in_world) && (at & REF_PAGED) != 0u {
        return paged_node(walk.tree_word / 4u + (at & REF_INDEX) * NODE_QUADS);
    }
    return resident_node(at & REF_INDEX);
}

// The depths at which the ray enters and leaves four boxes along one axis.
fn slabs(words: vec4u, inverse: f32, start: f32, slack: f32, cone: f32) -> mat2x4f {
    let middle = fma(bitcast<vec4f>(words), vec4f(inverse), vec4f(start));
    let half = fma(bitcast<vec4f>(words << vec4u(16u)), vec4f(abs(inverse)), vec4f(slack));
    if POINTS {
        let leave = select((middle + half) / max(1.0 - cone, 1e-6), vec4f(3e38), cone > 0.999);
        let is_empty = half < vec4f(0.0);
        return mat2x4f((middle - half) / (1.0 + cone), select(leave, vec4f(-1.0), is_empty));
    }
    return mat2x4f(middle - half, middle + half);
}

// Returns the nearest child that the ray meets, or NONE, and leaves the others on the stack.
fn descend(walk: Walk, at: u32) -> u32 {
    let node = node_at(walk, at);
    var offset = bitcast<vec3f>(node.head.xyz) - walk.origin;
    var slack = walk.slack;
    if walk.is_in_world {
        offset = exact_difference(bitcast<vec3f>(node.head.xyz), walk.origin) - walk.origin_low;
        slack += 4e-6 * largest(abs(offset)) * abs(walk.inverse);
    }
    let start = offset * walk.inverse;
    let x = slabs(node.x, walk.inverse.x, start.x, slack.x, walk.cone.x);
    let y = slabs(node.y, walk.inverse.y, start.y, slack.y, walk.cone.y);
    let z = slabs(node.z, walk.inverse.z, start.z, slack.z, walk.cone.z);
    let nearest = max(select(ray.near, max(ray.near, walk.onset), FOLIAGE), stretch().x);
    let enter = max(max(x[0], y[0]), max(z[0], vec4f(nearest)));
    let farthest = min(min(found.depth, walk.limit), stretch().y);
    let leave = min(min(x[1], y[1]), min(z[1], vec4f(farthest)));
    let numbered = (bitcast<vec4u>(enter) & vec4u(0x7fffff00u)) | vec4u(0u, 1u, 2u, 3u);
    let keys = select(vec4u(NONE), numbered, enter <= leave);
    let low = min(keys.xz, keys.yw);
    let high = max(keys.xz, keys.yw);
    let first = min(low.x, low.y);
    let middle = vec2u(max(low.x, low.y), min(high.x, high.y));
    let second = min(middle.x, middle.y);
    if second != NONE {
        let third = max(middle.x, middle.y);
        let fourth = max(high.x, high.y);
        let last = select(4u | (fourth & 3u), 1u, fourth == NONE);
        let later = select((last << 2u) | (third & 3u), 1u, third == NONE);
        stack[stack_size] = vec2u(node.head.w, second | (later << 2u));
        stack_size++;
    }
    return select(node.head.w + (first & 3u), NONE, first == NONE);
}

// Returns the next child on the stack that may be nearer than the hit, or NONE.
fn resume(walk: ptr<function, Walk>) -> u32 {
    let bottom = select((*walk).bottom, 0u, (*walk).is_in_world);
    var next = NONE;
    if stack_size > bottom {
        loop {
            stack_size--;
            let entry = stack[stack_size];
            if FOLIAGE && (*walk).is_in_world && stack_size < (*walk).bottom { // The batch is done.
                (*walk).onset = 0.0;
                (*walk).limit = 3e38;
            }
            let depth = entry.y & ~0xffu;
            let is_near = ANY_HIT || depth <= bitcast<u32>(found.depth);
            let later = (entry.y & 0xffu) >> 2u;
            stack[stack_size].y = depth | later;
            stack_size += u32(is_near && later != 1u);
            next = select(NONE, entry.x + (entry.y & 3u), is_near);
            if is_near || stack_size == bottom {
                break;
            }
        }
    }
    return next;
}

// The depths between which a ray from the origin is in a sphere. The second is -1 if it never is.
fn span_within(center: vec3f, radius: f32, along: vec3f) -> vec2f {
    let direction = normalize(along);
    let middle = dot(center, direction);
    let aside = length(center - middle * direction);
    let grown = 1.001 * min(radius, 1e18) + 1e-6 * length(center);
    let half = sqrt(max((grown - aside) * (grown + aside), 0.0));
    return select(vec2f(middle - half, middle + half) / length(along), vec2f(0.0, -1.0), aside > grown);
}

fn is_foliage(batch_number: u32) -> bool {
    return FOLIAGE && batch_of(block_in(batch_number, NONE)).first_instance == NONE;
}

// `leaf` is one of the scene's tree. Returns the root of its batch, or NONE.
fn enter_batch(walk: ptr<function, Walk>, leaf: vec4u) -> u32 {
    (*walk).bottom = stack_size;
    (*walk).batch = leaf.yz;
    if FOLIAGE && !ray.ignores_distance {
        let span = span_within(ray.eye.viewer - ray_start(), bitcast<f32>(leaf.w), ray_direction());
        (*walk).onset = span.x;
        (*walk).limit = span.y;
    }
    let is_in_worlds = WORLDS && batch_of(block_in(leaf.y, NONE)).rows_per_world != 0u;
    let is_other = LANDING && leaf.y != ray.home.x && ray.home.x != NONE
        && (is_foliage(leaf.y) || is_foliage(ray.home.x));
    return select(leaf.x, NONE, is_in_worlds || is_other);
}

// A portal is (page, tree page, root in that, detail). Returns the root, or NONE.
fn enter_page(walk: ptr<function, Walk>, portal: vec4u) -> u32 {
    let is_cell = (*walk).is_in_world;
    // These four loads wait together. Mostly they show that other rays have done all the rest.
    let entries = vec2u(page_table[portal.x], page_table[portal.y]);
    let reports = min(atomicLoad(&feedback.pages[portal.x]), atomicLoad(&feedback.pages[portal.y]));
    let is_ready = (entries.x & entries.y & ENTRY_RESIDENT) != 0u;
    if !is_ready || reports == 0u {
        if !reaches(portal.x, is_ready, select(0u, REQUEST_CELL, is_cell)) {
            return NONE;
        }
        report_page(portal.y, bitcast<u32>(USED), 0u);
    }
    (*walk).page_word = first_word_of(entries.x);
    (*walk).tree_word = first_word_of(entries.y);
    (*walk).detail = portal.w;
    return portal.z;
}

// Returns the root that a portal leads to, or NONE.
fn enter_portal(walk: ptr<function, Walk>, at: u32) -> u32 {
    let portal = trees(at & REF_INDEX);
    let is_in_world = (*walk).is_in_world;
    if is_in_world && (!FOLIAGE || (at & REF_BATCH) == REF_BATCH) {
        return enter_batch(walk, portal);
    }
    return enter_page(walk, portal);
}

// From a node or a portal, returns the next leaf that the ray meets; NONE at the end. After
// `most_steps` it returns wherever it is.
fn next_leaf(walk: ptr<function, Walk>, start: u32, most_steps: u32) -> u32 {
    var at = start;
    var steps = 0u;
    if at < REF_LEAF {
        loop {
            if (PAGED || (*walk).is_in_world) && (at & REF_PORTAL) != 0u {
                at = enter_portal(walk, at);
            }
            if at != NONE {
                at = descend(*walk, at);
            }
            if at == NONE {
                at = resume(walk);
            }
            steps++;
            if at >= REF_LEAF || steps >= most_steps {
                break;
            }
        }
    }
    return at;
}

fn paged_leaf(walk: Walk, at: u32) -> vec2u {
    return page_words(walk.tree_word + 2u * (at & REF_INDEX), false).xy;
}

// Testing the triangles of a leaf, in ray space and by the rasteriser's own functions.

#include section
#include triangle
#include walk

// Up to four triangles that a leaf names, counted from the piece at `item`. That is NONE if they are
// not to be tested.
struct Leaf {
    item: u32,
    triangles: vec4u,
}

#each PRIMITIVES #include $:rays

// A leaf of the tree inside a group of clusters.
fn leaf_in_group(walk: Walk, at: u32) -> Leaf {
    let leaf = paged_leaf(walk, at);
    let cluster = leaf.y >> 16u;
    if CUTS && walk.detail != NONE {
        let in_cut = trees(walk.detail);
        if ((select(in_cut.x, in_cut.y, cluster >= 32u) >> (cluster % 32u)) & 1u) == 0u {
            return Leaf(NONE, vec4u());
        }
    }
    return Leaf(walk.page_word + (leaf.y & 0xffffu), unpack4xU8(leaf.x));
}

fn positions_at(piece: Piece, triangle: u32) -> mat3x3f {
    return positions_of(piece, corners_of(piece, triangle).vertices);
}

// Whether an end of the segment lies on a triangle, within its grid's step and rounding.
fn holds_an_end(piece: Piece, positions: mat3x3f, corners: mat3x3f) -> bool {
#choose ELEMENTS is_$(piece.flags) return $_hold_an_end(piece, positions, corners);
}

fn triangles_hold_an_end(piece: Piece, positions: mat3x3f, corners: mat3x3f) -> bool {
    let normal = normal_of_corners(corners);
    let heights = dot(normal, corners[0]) - vec2f(0.0, normal.z * ray.far);
    let far = largest_of(positions);
    let rounding = rounding_in(piece.rays_from_shape, far) + 2e-7 * ray.far;
    let step = select(0.0, draws[0].scale, is_baked(piece.flags));
    return min(abs(heights.x), abs(heights.y)) <= 4.0 * largest(rounding) + step + ray.tolerance;
}

// For a triangle that the ray passes through, counted from the piece at `first_item`.
fn consider(first_item: u32, counted: u32, place: vec3u) {
    let number = counted % MAX_CLUSTER_TRIANGLES;
    var item: vec2u;
#choose PRIMITIVES is_$(draws[0].flags) item = $_item(first_item, counted - number);
    let piece = piece_of(vec2u(0u, item.x));
    let positions = positions_at(piece, number);
    let corners = in_ray_space(piece, positions);
    var triangle = triangle_of(piece, number, corners);
    triangle.radius = piece.radius * ray.focal;
    if is_vast(piece, corners, ray.focal) {
        triangle.plane = plane_of(piece, positions, corners);
    }
    let key = key_at(triangle, ray.slope);
    if key < max(found.key, 1u) || depth_of(key) <= ray.near || depth_of(key) > ray.far {
        return;
    }
    if SECTION {
        let plane = section_from(ray.eye.high, ray.eye.low, ray.world_from_rays);
        if is_cut_away(plane, ray.slope, depth_of(key)) {
            return;
        }
    }
    let within = item.y;
    let owner = within + draws[0].instance * 0x9e3779b1u + draws[0].part * 0x85ebca6bu
        + dot(bitcast<vec3u>(piece.low), vec3u(0xc2b2ae35u, 0x27d4eb2fu, 0x165667b1u));
    let label = ((owner << TRIANGLE_BITS) | number) & 0x3fffffffu;
    if key == found.key && label < found.least_label {
        return;
    }
    if MASKS && triangle.mask.level_count != 0u && !is_kept(triangle, ray.slope, ray.steps) {
        return;
    }
    if ANY_HIT && ray.is_segment && holds_an_end(piece, positions, corners) {
        return;
    }
    found = Found(key, last_depth(key), label + 1u, number, vec4u(place, item.x), found.is_open);
    if LANDING {
        found_normal = normal_of_corners(corners);
    }
}

fn leaf_at(walk: Walk, at: u32) -> Leaf {
#choose PRIMITIVES is_$(draws[0].flags) return $_leaf(walk, at);
}

// Returns a bit for each triangle that the ray passes through.
fn crossed_in(leaf: Leaf) -> u32 {
    if CUTS && leaf.item == NONE {
        return 0u;
    }
    // A mesh's units are powers of two, so they can move into the matrix without changing a bit.
    var piece = piece_of(vec2u(0u, leaf.item));
    let m = piece.rays_from_shape;
    let units = piece.steps_per_unit;
    piece.rays_from_shape = Affine(m[0] * units.x, m[1] * units.y, m[2] * units.z, m[3]);
    piece.steps_per_unit = vec3f(1.0);
    var crossed = 0u;
    for (var i = 0u; i < LEAF_TRIANGLES; i++) {
        let tested = in_ray_space(piece, positions_at(piece, leaf.triangles[i]));
        let radius = piece.radius * ray.focal;
        crossed |= u32(is_crossed(piece.flags, tested, radius, ray.slope, ray.steps)) << i;
    }
    return crossed;
}

// Testing comes first and the rest after, so that threads in step mostly do the same.
fn test_leaf(walk: Walk, at: u32, place: vec3u) {
    let leaf = leaf_at(walk, at);
    var left = crossed_in(leaf);
    while left != 0u {
        let i = firstLeadingBit(left);
        let pair = select(leaf.triangles.xz, leaf.triangles.yw, (i & 1u) != 0u);
        let triangle = select(pair.x, pair.y, i > 1u);
        consider(leaf.item, triangle, place);
        // A short leaf repeats a triangle.
        left &= dot(vec4u(leaf.triangles != vec4u(triangle)), vec4u(1u, 2u, 4u, 8u));
    }
}

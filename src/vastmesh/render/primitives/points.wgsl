// Points in pages. `POINT_CLUSTER` describes them.
//
// A point covers the pixel that it falls in, or a square of pixels around that, and a disc that faces
// the eye. All of it lies at the point's own depth.

#part draw

const points_are_baked = true;

#record Point_page in pages
#record Point_cluster in pages

fn is_points(flags: u32) -> bool {
    return (flags & VERTEX_POINTS) != 0u;
}

// Discs grow by the least stretch, which keeps them inside their boxes. It goes in `vertex_word`.
fn points_draw(given: Draw, shape: Shape, world_from_shape: mat3x3f) -> Draw {
    var draw = given;
    let unscaled = world_from_shape * (1.0 / max(draw.scale, 1e-30));
    let rows = transpose(cofactors(unscaled)) * cofactors(unscaled);
    let sums = abs(rows[0]) + abs(rows[1]) + abs(rows[2]);
    let least = abs(determinant(unscaled)) / sqrt(max(max(sums.x, sums.y), max(sums.z, 1e-30)));
    draw.vertex_word = bitcast<u32>(least * draw.scale);
    return draw;
}

#part selection

#include groups

fn points_start(index: u32, draw: Draw, shape: Shape, gauge: Gauge) {
    start_in_groups(index, draw, shape, gauge);
}

fn points_visit(item: vec2u) {
    visit_node(item);
}

fn points_seen_count(item: vec2u) -> u32 {
    let cluster = load_Point_cluster(item.y);
    let units = load_Point_page(item.y - item.y % PAGE_WORDS).steps_per_unit;
    let padding = length(vec2f(cluster.radius, cluster.spread));
    let low = vec3f(cluster.low) * units - padding;
    let high = vec3f(cluster.high) * units + padding;
    return select(0u, cluster.point_count, is_cluster_seen(item, low, high));
}

#part fetch

// `triangle_word` counts the page's points, as its page of indices does.
fn points_piece(given: Piece, word: u32) -> Piece {
    var piece = given;
    let cluster = load_Point_cluster(word);
    let start = word - word % PAGE_WORDS;
    let page = load_Point_page(start);
    piece.handedness = 0.0;
    piece.flags = VERTEX_POINTS | VERTEX_COLORS | (page.flags & VERTEX_WIDE);
    piece.triangle_count = min(cluster.point_count, MAX_CLUSTER_TRIANGLES);
    piece.triangle_word = start + cluster.first_point;
    piece.vertex_word = start + cluster.first_word;
    piece.low = cluster.low;
    piece.steps_per_unit = page.steps_per_unit;
    piece.padding = length(vec2f(cluster.radius, cluster.spread));
    let scale = bitcast<f32>(draws[piece.draw].vertex_word);
    let own = select(frame.point_radius, cluster.radius * scale, frame.follows_spacing != 0u);
    piece.radius = length(vec2f(own, cluster.spread * scale));
    return piece;
}

fn points_label(piece: Piece) -> u32 {
    return hash3(bitcast<vec3u>(piece.low)) + piece.triangle_word % PAGE_WORDS;
}

fn points_corners(piece: Piece, point: u32) -> Corners {
    return Corners(vec3u(point), 0u);
}

fn point_word(piece: Piece, point: u32) -> u32 {
    let is_wide = (piece.flags & VERTEX_WIDE) != 0u;
    return piece.vertex_word + point * select(POINT_WORDS, WIDE_POINT_WORDS, is_wide);
}

fn three_halves(word: u32) -> vec3u {
    let first = pages(word);
    return vec3u(first, first >> 16u, pages(word + 1u)) & vec3u(0xffffu);
}

fn points_position(piece: Piece, point: u32) -> vec3f {
    let word = point_word(piece, point);
    var offset = three_halves(word);
    if (piece.flags & VERTEX_WIDE) != 0u {
        offset |= three_halves(word + POINT_WORDS) << vec3u(16u);
    }
    return vec3f(piece.low + bitcast<vec3i>(offset)) * piece.steps_per_unit;
}

// Along +z, for a batch's material that is lit.
fn points_normal_bits(piece: Piece, point: u32) -> u32 {
    return ((1u << (NORMAL_BITS - 1u)) - 1u) * (1u + (1u << NORMAL_BITS));
}

fn page_of_points(piece: Piece) -> Point_page {
    return load_Point_page(piece.vertex_word - piece.vertex_word % PAGE_WORDS);
}

// NONE in a cloud without classes.
fn point_class(piece: Piece, point: u32) -> u32 {
    let has_classes = (page_of_points(piece).flags & HAS_CLASSES) != 0u;
    return select(NONE, pages(point_word(piece, point) + 2u) >> 24u, has_classes);
}

// The only attribute is the colour, as the style chooses it.
fn points_attribute(piece: Piece, first: u32, point: u32, words: u32) -> u32 {
    let page = page_of_points(piece);
    let word = point_word(piece, point);
    let stored = pages(word + 2u);
    if frame.point_coloring == COLORING_RGB && (page.flags & VERTEX_COLORS) != 0u {
        return stored | 0xff000000u;
    }
    let view = &views[piece.view];
    let in_rays = apply(piece.rays_from_shape, points_position(piece, point));
    let from_eye = vec4f(in_rays, 0.0) * (*view).world_from_rays + (*view).eye_low;
    var value = dot(frame.up, (*view).eye_high) - frame.point_scale.x + dot(frame.up, from_eye);
    if frame.point_coloring == COLORING_INTENSITY {
        let intensity = f32(pages(word + 1u) >> 16u) * page.intensity_scale;
        value = page.intensity_offset - frame.point_scale.x + intensity;
    }
    let along = u32(clamp(value * frame.point_scale.y + 0.5, 0.0, 255.0));
    let entry = select(along, stored >> 24u, frame.point_coloring == COLORING_CLASS);
    return frame.point_palette[entry / 4u][entry % 4u];
}

#part element

// Where discs tie in depth, as on a wall that faces the eye, the one with the nearest middle must
// win. So a disc's rim counts as this many float32 steps farther, 1 to 2 parts in a million.
const RIM_STEPS = 15.0;

fn points_is_shown(piece: Piece, point: u32) -> bool {
    if frame.hides_classes == 0u {
        return true;
    }
    let kind = point_class(piece, point);
    let hidden = frame.hidden_classes[kind / 128u % 2u][kind / 32u % 4u];
    return kind == NONE || ((hidden >> (kind % 32u)) & 1u) == 0u;
}

fn points_are_crossed(corners: mat3x3f, radius: f32, ray: vec2f, steps: mat2x2f) -> bool {
    let w = w_at(corners[0].z);
    let offset = corners[0].xy / w - ray;
    // The offset in pixels, times the area of one. Squares of a lens overlap a little, for no gaps.
    let area = determinant(steps);
    let turned = mat2x2f(steps[1].y, -steps[0].y, -steps[1].x, steps[0].x) * offset * sign(area);
    let is_square = abs(steps[0].x - 1.0) + abs(steps[1].y - 1.0) == 0.0;
    let half = vec2f(frame.point_half_side * abs(area) * select(1.005, 1.0, is_square));
    let is_in_square = all(turned >= -half) && all(turned < half);
    return corners[0].z > 0.0 && (is_in_square || length(offset) * w < radius);
}

fn points_key(point: Triangle, ray: vec2f) -> u32 {
    let middle = point.corners[0];
    let w = w_at(middle.z);
    let share = length(middle.xy - ray * w) / max(point.radius, 1e-30);
    let steps = select(0u, u32(RIM_STEPS * share + 0.5), point.radius > 0.5 * w && share < 1.0);
    return select(0u, key_of(middle.z) - 2u * steps, point.is_in_layer && middle.z > 0.0);
}

#part raster

fn points_rect(corners: mat3x3f, radius: f32, view: u32) -> Rect {
    let w = w_at(corners[0].z);
    let ray = corners[0].xy / w;
    if corners[0].z <= 0.0 || any(abs(ray) > vec2f(FAR_RAY)) {
        return Rect(vec2i(0), vec2i(-1));
    }
    let reach = max(min(radius / w, FAR_RAY), square_reach(view, ray));
    return pixels_within(view, ray - reach, ray + reach);
}

fn points_may_touch(corners: mat3x3f, range: vec4f) -> bool {
    return true;
}

#part small

// A thread takes a run of points. Those smaller than a pixel need no test, and as they are
// neighbours, several mostly share one pixel and so one atomic.
fn points_rasterise(piece: Piece, first_id: u32, lane: u32) {
    const RUN = MAX_CLUSTER_TRIANGLES / PIECE_THREADS;
    let is_masked = MASKS && material_of(piece, Corners()).mask != NONE;
    let is_plain = !(LENS || SECTION || FADING || is_masked) && LAYER == LAYER_SOLID
        && frame.point_half_side == 0.5;
    let diameter = 2.0 * piece.radius * views[piece.view].focal;
    var best = vec3u(0u); // a pixel, and the key and the id of the nearest point in it
    for (var t = lane * RUN; t < min(piece.triangle_count, (lane + 1u) * RUN); t++) {
        let middle = apply(piece.rays_from_shape, points_position(piece, t));
        let w = w_at(middle.z);
        if !is_plain || diameter > w {
            draw_element(piece, first_id, t, t % RUN);
            continue;
        }
        let pixel = floor(middle.xy / w - views[piece.view].first_ray + 0.5);
        let is_in_view = all(pixel >= vec2f(0.0)) && all(pixel < vec2f(frame.size));
        if middle.z <= 0.0 || !is_in_view || !points_is_shown(piece, t) {
            continue;
        }
        let own = vec3u(pixel_index(piece.view, vec2u(pixel)), key_of(middle.z), first_id + t);
        if own.x != best.x && best.y != 0u {
            write_pixel(best.x, best.y, best.z);
        }
        best = select(best, own, own.x != best.x || own.y >= best.y);
    }
    if best.y != 0u {
        write_pixel(best.x, best.y, best.z);
    }
    pass_on(first_id + lane * RUN, 1u);
}

#part source

fn points_face(seen: Seen) -> u32 {
    return NONE;
}

fn points_first_corner(seen: Seen) -> u32 {
    return NONE;
}

fn points_page(seen: Seen) -> u32 {
    return slot_pages[seen.item.y / PAGE_WORDS].x;
}

#part rays

fn points_is_reached(shape: Shape) -> bool {
    return true; // Its pages are asked for at their portals.
}

fn points_leaf(walk: Walk, at: u32) -> Leaf {
    return leaf_in_group(walk, at);
}

fn points_item(first: u32, skipped: u32) -> vec2u {
    return vec2u(first, first % PAGE_WORDS);
}

// A point of the surface lies in the discs of several neighbours.
fn points_hold_an_end(piece: Piece, positions: mat3x3f, corners: mat3x3f) -> bool {
    let nearer = min(length(corners[0]), length(corners[0] - vec3f(0.0, 0.0, min(ray.far, 1e18))));
    return nearer <= 3.0 * piece.radius + draws[0].scale + ray.tolerance + 1e-6 * corners[0].z;
}

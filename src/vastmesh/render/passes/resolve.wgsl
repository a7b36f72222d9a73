// Shades each pixel that this pass won, once, and writes the outputs that were asked for.
//
// A thread takes a run of RUN_PIXELS of a row, 128 at most. On a CPU it is long: loads are slow
// there, so a triangle is fetched once for each span of its pixels.

#include backdrop
#include surface

#if TRACED
#include traced_hits
#else
var<storage, read> work: array<vec2u>;

fn item_of(id: u32) -> vec2u {
    return work[id >> TRIANGLE_BITS];
}
#endif

var<storage, read> slot_pages: array<vec2u>; // each slot's page, and that page's face page
var<storage, read_write> visibility: array<vec2u>;

const INFINITY_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

// A triangle in the visibility buffer.
struct Seen {
    id: u32,
    triangle: u32, // of its piece
    item: vec2u,
    piece: Piece,
    facet: Facet, // only with SURFACE
    instance: u32,
    part: u32,
}

// What a pixel shows. The outputs are made from this.
struct Hit {
    seen: Seen,
    view: u32,
    pixel: vec2i,
    key: u32,
    point: vec3f, // from the eye
    to_eye: vec3f,
    surface: Surface, // only with SURFACE
}

#each PRIMITIVES #include $:source
#each OUTPUTS #include out_$
#if FACE_COLORS
#include overrides
#endif

// A word of the face page that goes with a cluster's page, or `otherwise`.
fn face_word(seen: Seen, word: u32, otherwise: u32) -> u32 {
    let page = slot_pages[seen.piece.triangle_word / PAGE_WORDS].y;
    if page == NONE {
        return otherwise;
    }
    let entry = need_page(page, 2.0);
    return select(otherwise, pages(first_word_of(entry) + word % PAGE_WORDS), entry != 0u);
}

// The source triangle.
fn face_of(seen: Seen) -> u32 {
#choose PRIMITIVES is_$(seen.piece.flags) return $_face(seen);
}

// Which corner of the triangle as drawn is the first of the source's. The other two follow in turn.
// NONE for terrain, whose triangles have no first corner.
fn first_corner_of(seen: Seen) -> u32 {
#choose PRIMITIVES is_$(seen.piece.flags) return $_first_corner(seen);
}

fn is_point(seen: Seen) -> bool {
    return POINTS && (seen.piece.flags & VERTEX_POINTS) != 0u;
}

fn seen_as(id: u32) -> Seen {
    let item = item_of(id);
    let piece = piece_of(item);
    let draw = &draws[piece.draw];
    let triangle = id % MAX_CLUSTER_TRIANGLES;
    var seen = Seen(id, triangle, item, piece, Facet(), (*draw).instance, (*draw).part);
    if SURFACE {
        seen.facet = facet_of(piece, triangle);
    }
    return seen;
}

fn hit_of(seen: Seen, key: u32, view: u32, pixel: vec2i) -> Hit {
    let ray = ray_at(view, pixel);
    let point = point_at(view, ray, depth_of(key));
    var hit = Hit(seen, view, pixel, key, point, -direction_of(view, ray), Surface());
    if SURFACE {
        hit.surface = surface_at(seen.facet, view, pixel, hit.to_eye);
    }
#if FACE_COLORS
    if COLOR {
        hit.surface.albedo = painted(seen, hit.surface.albedo);
    }
#endif
    return hit;
}

fn corner_positions(seen: Seen) -> mat3x3f {
    return positions_of(seen.piece, corners_of(seen.piece, seen.triangle).vertices);
}

// Of the corners of the triangle as it is drawn.
fn weights_at(hit: Hit) -> vec3f {
    let corners = in_ray_space(hit.seen.piece, corner_positions(hit.seen));
    return weights_within(products_at(corners, ray_at(hit.view, hit.pixel)));
}

// The page table entry of the geometry that a pixel shows.
fn geometry_page(seen: Seen) -> u32 {
#choose PRIMITIVES is_$(seen.piece.flags) return $_page(seen);
}

fn shade(seen: Seen, key: u32, view: u32, pixel: vec2u) {
    let index = pixel_index(view, pixel);
    is_missing = false;
    needed_count = 0u;
    let hit = hit_of(seen, key, view, vec2i(pixel));
#each OUTPUTS write_$(index, hit);
    visibility[index].x = select(SHADED, SHADED_POINT, is_point(seen));
    // The pixel is left for a later pass, and asks for all its pages with one priority, the
    // earliest pixel's the highest. However small the pool, those then fit together.
    if (TEXTURES || SOURCE || OVERRIDES) && is_missing && frame.allows_stand_ins == 0u {
        visibility[index].x = UNSHADED;
        let priority = REQUEST_PIXEL | (~index << 2u);
        report_page(geometry_page(seen), priority, REQUEST_UNMET);
        for (var i = 0u; i < min(needed_count, MOST_NEEDED); i++) {
            report_page(needed_pages[i], priority, REQUEST_UNMET);
        }
    }
}

// A bit for each pixel of a run.
alias RunBits = vec4u;

fn run_bit(i: u32) -> RunBits {
    return select(RunBits(), RunBits(1u << (i % 32u)), vec4u(i / 32u) == vec4u(0u, 1u, 2u, 3u));
}

// NONE if no bit is set.
fn first_of(bits: RunBits) -> u32 {
    let firsts = firstTrailingBit(bits) | vec4u(0u, 32u, 64u, 96u);
    return min(min(firsts.x, firsts.y), min(firsts.z, firsts.w));
}

// The first and the last pixel of each span that one triangle has won.
struct Spans {
    firsts: RunBits,
    lasts: RunBits,
}

// Writes the run's empty pixels, and finds those that are still to be shaded.
fn survey_run(view: u32, first: vec2u) -> Spans {
    var spans: Spans;
    var before = UNSHADED;
    var bit = RunBits();
    let length = min(RUN_PIXELS, frame.size.x - first.x);
    for (var i = 0u; i < length; i++) {
        let pixel = first + vec2u(i, 0u);
        let index = pixel_index(view, pixel);
        let texel = visibility[index];
        let id = select(UNSHADED, texel.x, texel.x < SHADED_POINT);
        spans.lasts |= select(RunBits(), bit, id != before && before != UNSHADED);
        bit = run_bit(i);
        spans.firsts |= select(RunBits(), bit, id != before && id != UNSHADED);
        before = id;
        if texel.y == 0u && frame.is_first_pass != 0u {
            look_along(index);
#each OUTPUTS clear_$(index, view, vec2i(pixel));
        }
    }
    spans.lasts |= select(RunBits(), bit, before != UNSHADED);
    return spans;
}

// Lanes go in step. Those with short spans wait for the others about as long as a fetch takes.
fn pixels_before_next_fetch(span_length: u32) -> u32 {
#if SUBGROUPS
    return min(span_length, subgroupMin(span_length) + select(4u, 0u, TEXTURES));
#else
    return span_length;
#endif
}

fn shade_run(view: u32, first: vec2u, found: Spans) {
    var spans = found;
    while any(spans.firsts != RunBits()) {
        let start = first_of(spans.firsts);
        let last = first_of(spans.lasts);
        let end = start + pixels_before_next_fetch(last + 1u - start);
        let seen = seen_as(visibility[pixel_index(view, first) + start].x);
        for (var i = start; i < end; i++) {
            shade(seen, visibility[pixel_index(view, first) + i].y, view, first + vec2u(i, 0u));
        }
        spans.firsts ^= run_bit(start) | select(RunBits(), run_bit(end), end <= last);
        spans.lasts ^= select(run_bit(last), RunBits(), end <= last);
    }
}

@compute @workgroup_size(8u * RESOLVE_COLUMNS)
fn resolve(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let stripe_bands = groups.y / STRIPES;
    let band = select(group.y, group.y % stripe_bands * STRIPES + group.y / stripe_bands, STRIPES > 1u);
    let column = group.x * RESOLVE_COLUMNS + thread % RESOLVE_COLUMNS;
    let first = vec2u(column * RUN_PIXELS, band * 8u + thread / RESOLVE_COLUMNS);
    if any(first >= frame.size) {
        return;
    }
    let view = view_index(group.z);
    use_light_of(select(view, first.y / max(frame.view_rows, 1u), RAY_VIEWS));
    shade_run(view, first, survey_run(view, first));
}

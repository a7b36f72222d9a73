// Fetching triangles, from whichever primitive holds them. A point is one with three equal corners.

#include color
#include frame
#include pages
#include tables

#struct Draw

#if TRACED
var<private> draws: array<Draw, 1>; // A ray makes the draw of each part that it meets.
#else
#if UNIFORM_DRAWS
#last var<uniform> draws: array<Draw, FEW_DRAWS>;
#else
var<storage, read> draws: array<Draw>;
#endif
#endif

// Up to 128 triangles of one draw, and where their arrays are.
struct Piece {
    draw: u32,
    view: u32,
    rays_from_shape: Affine,
    handedness: f32,
    flags: u32,
    triangle_count: u32,
    vertex_count: u32, // 0 unless they are its own
    diagonal: f32, // of a box around those, in grid steps
    triangle_word: u32,
    vertex_word: u32,
    color_word: u32,
    uv_word: u32,
    low: vec3i,
    steps_per_unit: vec3f,
    material: u32,
    radius: f32, // of a point's disc, in scene units
    padding: f32, // that a box around points needs, in grid steps
}

struct Corners {
    vertices: vec3u,
    material: u32,
}

#each PRIMITIVES #include $:draw
#each PRIMITIVES #include $:fetch

// Whether it has coarser levels, and positions on a grid.
fn is_baked(flags: u32) -> bool {
#choose PRIMITIVES is_$(flags) return $_are_baked;
}

fn piece_of(item: vec2u) -> Piece {
    var piece: Piece;
    piece.draw = item.x & ITEM_DRAW;
    let draw = &draws[piece.draw];
    piece.view = view_index((*draw).view);
    piece.rays_from_shape = transpose((*draw).rays_from_shape);
    piece.handedness = (*draw).handedness;
    if INSPECTING {
        let display_from_rays = transpose(views[0].display_from_rays);
        piece.rays_from_shape = compose(display_from_rays, piece.rays_from_shape);
    }
#choose PRIMITIVES is_$((*draw).flags) return $_piece(piece, item.y);
}

// Tells a piece from the others of its draw, wherever it is loaded.
fn label_of(piece: Piece) -> u32 {
#choose PRIMITIVES is_$(piece.flags) return $_label(piece);
}

fn corners_of(piece: Piece, triangle: u32) -> Corners {
#choose PRIMITIVES is_$(piece.flags) return $_corners(piece, triangle);
}

fn material_of(piece: Piece, corners: Corners) -> Material {
    let is_one = OVERRIDES && (draws[piece.draw].rules & RULE_ONE_MATERIAL) != 0u;
    let index = select(corners.material, 0u, is_one);
    return load_Material(draws[piece.draw].materials + index * Material_WORDS);
}

fn position_of(piece: Piece, vertex: u32) -> vec3f {
#choose PRIMITIVES is_$(piece.flags) return $_position(piece, vertex);
}

fn positions_of(piece: Piece, v: vec3u) -> mat3x3f {
    return mat3x3f(position_of(piece, v.x), position_of(piece, v.y), position_of(piece, v.z));
}

fn in_ray_space(piece: Piece, p: mat3x3f) -> mat3x3f {
    let m = piece.rays_from_shape;
    return mat3x3f(apply(m, p[0]), apply(m, p[1]), apply(m, p[2]));
}

fn normal_of(piece: Piece, vertex: u32) -> vec3f {
    var bits: u32;
#choose PRIMITIVES is_$(piece.flags) bits = $_normal_bits(piece, vertex);
    let codes = vec2u(bits, bits >> NORMAL_BITS) & vec2u((1u << NORMAL_BITS) - 1u);
    let flat = vec2f(codes) / f32((1u << (NORMAL_BITS - 1u)) - 1u) - 1.0;
    let z = 1.0 - abs(flat.x) - abs(flat.y);
    let fold = max(-z, 0.0);
    return normalize(vec3f(flat + select(vec2f(fold), vec2f(-fold), flat >= vec2f(0.0)), z));
}

fn attribute_word(piece: Piece, first: u32, vertex: u32, words: u32) -> u32 {
#choose PRIMITIVES is_$(piece.flags) return $_attribute(piece, first, vertex, words);
}

fn color_of(piece: Piece, vertex: u32) -> vec3f {
    let stored = unpack4x8unorm(attribute_word(piece, piece.color_word, vertex, 1u));
    return linear_from_srgb(stored.rgb);
}

fn alpha_bytes_of(piece: Piece, v: vec3u) -> vec3f {
    let first = piece.color_word;
    let colors = vec3u(
        attribute_word(piece, first, v.x, 1u),
        attribute_word(piece, first, v.y, 1u),
        attribute_word(piece, first, v.z, 1u),
    );
    return vec3f(colors >> vec3u(24u));
}

// By how much each corner's alpha passes the material's cutoff for vertices. Below 0 it is cut away.
fn alpha_margins(piece: Piece, v: vec3u, material: Material) -> vec3f {
    if material.vertex_cutoff == 0.0 || (piece.flags & VERTEX_COLORS) == 0u {
        return vec3f(0.0);
    }
    return alpha_bytes_of(piece, v) - min(255.0 * material.vertex_cutoff, 255.0);
}

fn uv_of(piece: Piece, vertex: u32) -> vec2f {
    let u = attribute_word(piece, piece.uv_word, vertex, 2u);
    return bitcast<vec2f>(vec2u(u, attribute_word(piece, piece.uv_word + 1u, vertex, 2u)));
}

fn has_uvs(piece: Piece) -> bool {
    return (piece.flags & VERTEX_UVS) != 0u;
}

fn uvs_of(piece: Piece, v: vec3u) -> mat3x2f {
    if !has_uvs(piece) {
        return mat3x2f();
    }
    let is_planar = PAGED && (piece.flags & VERTEX_PLANAR_UVS) != 0u;
    let at = select(v, vec3u(0u, 1u, 0u), is_planar);
    let uvs = mat3x2f(uv_of(piece, at.x), uv_of(piece, at.y), uv_of(piece, at.z));
    if is_planar {
        let p = positions_of(piece, v);
        let scale = uvs[0];
        let offset = uvs[1];
        return mat3x2f(p[0].xy * scale + offset, p[1].xy * scale + offset, p[2].xy * scale + offset);
    }
    return uvs;
}

// The visibility buffer's low word: an index into `work`, and a triangle of that piece.
const TRIANGLE_BITS = 7u;

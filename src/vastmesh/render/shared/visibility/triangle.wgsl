// What a ray finds on a triangle that it passes through, whether it is rasterised or traced.

#include geometry
#include intersect
#include plane
#include texels

#if PEELS
// For each pixel, the depths that its next blended surface must lie beyond and within.
var<storage, read> layer_bounds: array<vec2f>;
#endif

struct Triangle {
    corners: mat3x3f, // in ray space
    id: u32,
    view: u32,
    fade: f32,
    facing: f32, // the sign of the area that is its back
    is_one_sided: bool,
    is_in_layer: bool,
    mask: Mask,
    alpha_margins: vec3f,
    plane: Plane,
    flags: u32,
    radius: f32, // of a point, in ray space
}

#each PRIMITIVES #include $:element

fn triangle_of(piece: Piece, id: u32, corners: mat3x3f) -> Triangle {
    var triangle: Triangle;
    triangle.corners = corners;
    triangle.id = id;
    triangle.view = piece.view;
    triangle.fade = 1.0;
    triangle.facing = piece.handedness;
    triangle.is_in_layer = true;
    triangle.flags = piece.flags;
    triangle.radius = piece.radius * views[piece.view].focal;
    if FADING {
        triangle.fade = unpack2x16float(draws[piece.draw].tint_fade.y).y;
    }
    if ONE_SIDED || MASKS || LAYER != LAYER_SOLID {
        let source = corners_of(piece, id % MAX_CLUSTER_TRIANGLES);
        let material = material_of(piece, source);
        triangle.is_one_sided = ONE_SIDED && (material.flags & MATERIAL_ONE_SIDED) != 0u;
        if LAYER != LAYER_SOLID {
            let is_blended = (material.flags & MATERIAL_BLEND) != 0u;
            triangle.is_in_layer = select(!is_blended, is_blended && material.alpha > 0.0, PEELS);
        }
        // Unless a blended material states a cutoff, its mask only tells where it is solid.
        let is_cut = MASKS && (!PEELS || material.alpha_cutoff > 0.0);
        if is_cut {
            triangle.alpha_margins = alpha_margins(piece, source.vertices, material);
        }
        if is_cut && material.mask != NONE {
            triangle.mask = mask_on(material.mask, uvs_of(piece, source.vertices));
        }
    }
#choose ELEMENTS is_$(piece.flags) triangle.is_in_layer &= $_is_shown(piece, id % MAX_CLUSTER_TRIANGLES);
    return triangle;
}

fn triangles_is_shown(piece: Piece, triangle: u32) -> bool {
    return true;
}

// Whether a ray passes through it. `steps` lead to the rays of the next pixels.
fn is_crossed(flags: u32, corners: mat3x3f, radius: f32, ray: vec2f, steps: mat2x2f) -> bool {
#choose ELEMENTS is_$(flags) return $_are_crossed(corners, radius, ray, steps);
}

fn triangles_are_crossed(corners: mat3x3f, radius: f32, ray: vec2f, steps: mat2x2f) -> bool {
    return is_inside(products_at(corners, ray));
}

fn depth_between(z: vec3f, w: vec3f) -> f32 {
    let by_steps = fma(w.y, z.y - z.x, fma(w.z, z.z - z.x, z.x));
    let by_sum = fma(w.x, z.x, fma(w.y, z.y, w.z * z.z));
    let nearest = min(min(z.x, z.y), z.z);
    let farthest = max(max(z.x, z.y), z.z);
    // Steps keep a flat wall exactly flat; the sum is better across a wide range of depth.
    return clamp(select(by_sum, by_steps, farthest < 2.0 * nearest), nearest, farthest);
}

// 0 if it is behind the eye, edge on, seen from a side that is not drawn, cut away by its
// corners' alpha, or not of the pass's layer.
fn key_at(triangle: Triangle, ray: vec2f) -> u32 {
#choose ELEMENTS is_$(triangle.flags) return $_key(triangle, ray);
}

fn triangles_key(triangle: Triangle, ray: vec2f) -> u32 {
    let products = products_at(triangle.corners, ray);
    let area = area_of(products);
    let is_back = area * triangle.facing > 0.0;
    if area == 0.0 || (is_back && triangle.is_one_sided) || !triangle.is_in_layer {
        return 0u;
    }
    if TRACED && is_beside(triangle.corners, ray) {
        return 0u;
    }
    if MASKS && dot(triangle.alpha_margins, weights_of(products)) < 0.0 {
        return 0u;
    }
    var depth = depth_between(transpose(triangle.corners)[2], weights_of(products));
    if triangle.plane.is_used {
        depth = depth_on(triangle.plane, ray);
    }
    return select(0u, key_of_side(depth, is_back), depth > 0.0);
}

// For a triangle with a mask.
fn is_kept(triangle: Triangle, ray: vec2f, ray_steps: mat2x2f) -> bool {
    let at = uv_footprint(triangle.corners, triangle.mask.uvs, ray, ray_steps);
    return mask_keeps(triangle.mask, at);
}

// In [0, 1), fixed to the image and evenly spread: Roberts' R2 sequence.
fn dither(pixel: vec2i) -> f32 {
    let p = vec2u(pixel) + frame.image_origin;
    return f32((p.x * 3242174889u + p.y * 2447445414u) >> 8u) / 16777216.0;
}

// Depth on a triangle that is vast beside its distance, such as a floor underfoot.
//
// Rounding its far corners into ray space tilts it by more than the depth nearby can bear. Its plane
// is therefore measured from the eye in the shape's own space, where a level floor is exact.

#include geometry

const VAST = 8.0; // its reach over its nearest depth

struct Plane {
    is_used: bool,
    normal: vec3f, // in ray space
    offset: f32,
    depths: vec2f, // the least and the greatest that rounding can explain
}

fn is_vast(piece: Piece, corners: mat3x3f, focal: f32) -> bool {
    let z = transpose(corners)[2];
    let reach = largest_of(corners) / vec3f(vec2f(focal), 1.0);
    let nearest = min(min(z.x, z.y), z.z);
    return !INSPECTING && piece.handedness != 0.0 && any(reach > vec3f(VAST * nearest));
}

fn plane_if_vast(piece: Piece, positions: mat3x3f, corners: mat3x3f, focal: f32) -> Plane {
    if !is_vast(piece, corners, focal) {
        return Plane();
    }
    return plane_of(piece, positions, corners);
}

fn plane_of(piece: Piece, positions: mat3x3f, corners: mat3x3f) -> Plane {
    let draw = &draws[piece.draw];
    let z = transpose(corners)[2];
    let nearest = min(min(z.x, z.y), z.z);
    let normal = normal_of_corners(positions);
    let eye = (*draw).eye_in_shape;
    var height = dot(normal, positions[0] - eye);
    if !ORTHOGRAPHIC && abs(height) <= 2e-7 * dot(abs(normal), abs(positions[0]) + abs(eye)) {
        height = 0.0; // Seen edge on, from within its plane.
    }
    let m = linear_part(piece.rays_from_shape) * (1.0 / (*draw).scale);
    let depth_row = transpose(piece.rays_from_shape)[2];
    let rounding = 4e-7 * dot(abs(depth_row), vec4f(largest_of(positions), 1.0));
    let depths = vec2f(nearest - rounding, max(max(z.x, z.y), z.z) + rounding);
    return Plane(true, cofactors(m) * normal, determinant(m) * (*draw).scale * height, depths);
}

// 0 if the ray does not meet it.
fn depth_on(plane: Plane, ray: vec2f) -> f32 {
    let across = fma(plane.normal.x, ray.x, plane.normal.y * ray.y);
    let rise = select(plane.offset, plane.offset - across, ORTHOGRAPHIC);
    let run = select(plane.normal.z + across, plane.normal.z, ORTHOGRAPHIC);
    let depth = rise / run;
    return select(0.0, clamp(depth, plane.depths.x, plane.depths.y), run != 0.0 && depth > 0.0);
}

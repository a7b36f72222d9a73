// Where a pixel's ray meets a triangle, after Woop, Benthin and Wald, "Watertight Ray/Triangle
// Intersection" (2013). Corners are not divided by depth, so nothing has to be clipped.

#include frame

// For each corner, two products whose difference is its unnormalised barycentric weight.
struct Products {
    first: vec3f,
    second: vec3f,
}

// The corners' x and y, counted from the ray.
fn around_ray(triangle: mat3x3f, ray: vec2f) -> mat2x3f {
    let t = transpose(triangle);
    let w = select(t[2], vec3f(1.0), ORTHOGRAPHIC);
    return mat2x3f(fma(vec3f(-ray.x), w, t[0]), fma(vec3f(-ray.y), w, t[1]));
}

fn products_at(triangle: mat3x3f, ray: vec2f) -> Products {
    let p = around_ray(triangle, ray);
    return Products(p[0].yzx * p[1].zxy, p[1].yzx * p[0].zxy);
}

// All along a needle's line its products round alike. The rasteriser tests only within its bounds.
fn is_beside(triangle: mat3x3f, ray: vec2f) -> bool {
    let p = transpose(around_ray(triangle, ray));
    return any(min(min(p[0], p[1]), p[2]) > vec2f()) || any(max(max(p[0], p[1]), p[2]) < vec2f());
}

// Comparing products, rather than taking their difference, leaves a compiler nothing to fuse. Both
// triangles on an edge thus see the same two numbers, and one of them always takes the ray.
fn is_inside(p: Products) -> bool {
    return all(p.first >= p.second) || all(p.first <= p.second);
}

fn area_of(p: Products) -> f32 {
    let parts = p.first - p.second;
    return parts.x + parts.y + parts.z;
}

fn weights_of(p: Products) -> vec3f {
    return (p.first - p.second) / area_of(p);
}

// For a ray that is known to hit, however it is rounded.
fn weights_within(p: Products) -> vec3f {
    return select(saturate(weights_of(p)), vec3f(1.0 / 3.0), area_of(p) == 0.0);
}

// A texture coordinate, and how it changes to the next pixel across and down.
struct Footprint {
    uv: vec2f,
    steps: mat2x2f,
}

fn uv_footprint(triangle: mat3x3f, uvs: mat3x2f, ray: vec2f, ray_steps: mat2x2f) -> Footprint {
    let t = transpose(triangle);
    let w = select(t[2], vec3f(1.0), ORTHOGRAPHIC);
    let x = fma(vec3f(-ray.x), w, t[0]);
    let y = fma(vec3f(-ray.y), w, t[1]);
    let products = products_at(triangle, ray);
    if POINTS && area_of(products) == 0.0 {
        return Footprint(uvs[0], mat2x2f());
    }
    let uv = uvs * weights_of(products);
    let around = mat3x2f(uvs[0] - uv, uvs[1] - uv, uvs[2] - uv);
    let per_ray = around * mat2x3f(cross(y, w), cross(w, x));
    return Footprint(uv, per_ray * ray_steps * (1.0 / area_of(products)));
}

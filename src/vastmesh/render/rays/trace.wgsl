// Traces each pixel's ray that is still open, and puts its hit in the visibility buffer.

#include rays
#include traversal

var<storage, read_write> visibility: array<vec2u>;
var<storage, read_write> hits: array<vec4u>; // the `place` of each pixel's hit
var<storage, read_write> ray_states: array<u32>; // the `least_label` of its hit, and OPEN

const OPEN = 0x80000000u;

fn ray_of(view: u32, pixel: vec2i) -> Ray {
    var made: Ray;
    made.eye = eye_of(view);
    made.rays_from_world = transpose(views[view].rays_from_world);
    made.world_from_rays = linear_part(transpose(views[view].world_from_rays));
    made.focal = views[view].focal;
    made.slope = ray_at(view, pixel);
    if MASKS || POINTS {
        made.steps = ray_steps(view, pixel);
    }
    made.dither = select(dither(pixel), 0.5, CAST);
    made.ignores_distance = CAST;
    made.far = 1e30;
#if RAY_VIEWS
    made.far = table_ray.w;
    made.dither = select(dither(pixel % vec2i(i32(frame.size.x), i32(frame.view_rows))), 0.5, CAST);
#endif
    made.tolerance = select(0.0, frame.max_error, CUTS);
    made.is_segment = ANY_HIT;
    return made;
}

@compute @workgroup_size(8, 8)
fn trace_pixels(@builtin(global_invocation_id) thread: vec3u) {
    if any(thread.xy >= frame.size) {
        return;
    }
    let view = view_index(thread.z);
    let index = pixel_index(view, thread.xy);
    var texel = vec2u(UNSHADED, 0u);
    var state = OPEN;
    if frame.is_first_pass == 0u {
        texel = visibility[index];
        state = ray_states[index];
    }
    // A pixel that could not be shaded looks for the same triangle again, wherever it now lies.
    let lacks_shading = texel.x == UNSHADED && texel.y != 0u;
    if state < OPEN && !lacks_shading {
        return;
    }
    if !is_in_band(index) {
        visibility[index] = texel;
        ray_states[index] = state;
        return;
    }
    look_along(index);
    ray = ray_of(view, vec2i(thread.xy));
#if PEELS
    ray.near = layer_bounds[index].x;
    ray.far = min(ray.far, layer_bounds[index].y);
#endif
    let depth = select(last_depth(texel.y), ray.far, texel.y == 0u);
    found = Found(texel.y, depth, (state & ~OPEN) - u32(lacks_shading), NONE, vec4u(0u), false);
    if is_ray(ray.slope) && (!PEELS || ray.near < ray.far) {
        trace_scene();
    }
    if !was_cut_short() {
        if found.triangle != NONE {
            texel = vec2u(((index + 1u) << TRIANGLE_BITS) | found.triangle, found.key);
            hits[index] = found.place;
            state = found.least_label;
        }
        state = (state & ~OPEN) | select(0u, OPEN, found.is_open || frame.group_share.y > 1u);
    }
    visibility[index] = texel;
    ray_states[index] = state;
}

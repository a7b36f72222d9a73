// Traces from each view's next camera to its pixels' points in the next state.

#include traversal

var<storage, read> next_views: array<View>;
var<storage, read_write> out_next_point: array<vec4f>;
var<storage, read_write> out_occlusion: array<atomic<u32>>; // a byte for each pixel

@compute @workgroup_size(8, 8)
fn find_occlusion(@builtin(global_invocation_id) thread: vec3u) {
    if any(thread.xy >= frame.size) {
        return;
    }
    let index = pixel_index(thread.z, thread.xy);
    if !is_in_band(index) {
        return;
    }
    let next = out_next_point[index];
    var is_occluded = next.w == 2.0;
    if next.w == 1.0 {
        var eye = eye_in(next_views[thread.z]);
        var way = next.xyz;
        if PARALLEL {
            let forward = next_views[thread.z].rays_from_world[2].xyz;
            way = forward * dot(way, forward);
            eye.low += next.xyz - way;
            eye.viewer -= next.xyz - way;
        }
        var segment = ray_from(eye, normalize(way), length(way));
        segment.is_segment = true;
        segment.ignores_distance = false;
        if MASKS { // They are filtered as in the next image, so that a view at rest hides nothing.
            let view = next_views[thread.z];
            let depth = select(dot(way, view.rays_from_world[2].xyz), 1.0, PARALLEL);
            let back = linear_part(transpose(view.world_from_rays));
            let steps = linear_part(segment.rays_from_world) * back * (depth / segment.far);
            segment.steps = mat2x2f(steps[0].xy, steps[1].xy);
        }
        let found = trace(segment);
        let is_open = found.is_open || frame.group_share.y > 1u;
        is_occluded = found.triangle != NONE;
        if was_cut_short() || (is_open && !is_occluded) {
            return;
        }
    }
    out_next_point[index].w = 0.0;
    if is_occluded {
        atomicOr(&out_occlusion[index / 4u], 1u << (8u * (index % 4u)));
    }
}

// Finds the traced surface near each drawn point that may lie off it. See origins.wgsl.

#include near_rays

@compute @workgroup_size(LISTED_THREADS)
fn land(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if listed_place(group, thread) >= listed_count() {
        return;
    }
    let index = work[listed_place(group, thread)].x;
    let receiver = out_receiver[index];
    use_light_of(view_of_pixel(index));
    var landing = landings[index];
    let to_eye = unpacked_direction(receiver.to_eye);
    let reach = landing_reach(receiver);
    let start = receiver.point + to_eye * reach;
    ray = ray_near(receiver, index, start, -to_eye, 2.0 * reach);
    ray.home = home_of(receiver);
    let depth = select(last_depth(landing.key), ray.far, landing.key == 0u);
    found = Found(landing.key, depth, landing.least_label, NONE, vec4u(0u), false);
    trace_scene();
    if !was_cut_short() {
        if found.triangle != NONE {
            let side = select(1.0, -1.0, found_normal.z > 0.0);
            let normal = ray.world_from_rays * found_normal * side;
            landing = Landing(found.key, found.least_label, packed_direction(normal));
        }
        out_receiver[index].flags |= select(0u, RECEIVER_LANDED, is_settled());
    }
    landings[index] = landing;
}

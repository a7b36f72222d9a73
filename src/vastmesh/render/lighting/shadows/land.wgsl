// Finds the traced surface near each drawn point that may lie off it. See origins.wgsl.

#include near_rays

fn start_job(job: u32) -> bool {
    let receiver = take_receiver(job);
    let to_eye = unpacked_direction(receiver.to_eye);
    let reach = landing_reach(receiver);
    ray = ray_near(receiver, receiver.point + to_eye * reach, -to_eye, 2.0 * reach);
    ray.home = home_of(receiver);
    let landing = landings[job_pixel];
    let depth = select(last_depth(landing.key), ray.far, landing.key == 0u);
    found = Found(landing.key, depth, landing.least_label, NONE, vec4u(0u), false);
    return true;
}

fn end_job() -> bool {
    if !was_cut_short() {
        if found.triangle != NONE {
            let side = select(1.0, -1.0, found_normal.z > 0.0);
            let normal = ray.world_from_rays * found_normal * side;
            landings[job_pixel] = Landing(found.key, found.least_label, packed_direction(normal));
        }
        out_receiver[job_pixel].flags |= select(0u, RECEIVER_LANDED, is_settled());
    }
    return false;
}

@compute @workgroup_size(LISTED_THREADS)
fn land(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    trace_jobs(listed_place(group, thread));
}

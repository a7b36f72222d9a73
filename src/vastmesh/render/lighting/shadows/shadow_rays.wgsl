// Traces the listed rays from pixels' surfaces to lights.

#include aims
#include near_rays

var<private> job_light: u32;
var<private> light_distance: f32;

fn start_job(job: u32) -> bool {
    let receiver = take_receiver(job);
    job_light = select(0u, work[job].y, LAMPS);
    let aim = aim_of(receiver, job_view(), job_pixel, job_light);
    ray = ray_near(receiver, aim.start, aim.to_light, aim.far);
    light_distance = aim.far;
    // An error near a lamp is magnified in the shadow, so that half is traced at full detail.
    if LAMPS && ray.tolerance > 0.0 && aim.far < 1e30 {
        ray.far = min(0.5 * aim.far + max(4.0 * ray.tolerance, aim.far / 16.0), aim.far);
    }
    found = Found(0u, ray.far, 0u, NONE, vec4u(0u), false);
    return true;
}

fn end_job() -> bool {
    if was_cut_short() {
        return false;
    }
    let is_blocked = found.triangle != NONE;
    if LAMPS && !is_blocked && ray.far < light_distance {
        ray.near = light_distance - ray.far;
        ray.far = light_distance;
        ray.tolerance = 0.0;
        found.depth = light_distance;
        return true;
    }
    let unless_blocked = select(0u, SHADOW_CLEAR, is_settled());
    set_state(job_pixel, job_light, select(unless_blocked, SHADOW_BLOCKED, is_blocked));
    return false;
}

@compute @workgroup_size(LISTED_THREADS)
fn trace_shadows(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    trace_jobs(listed_place(group, thread));
}

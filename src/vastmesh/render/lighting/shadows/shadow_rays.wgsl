// Traces the listed rays from pixels' surfaces to lights.

#include aims
#include near_rays

fn state_of_ray(given: Ray) -> u32 {
    var state = SHADOW_CLEAR;
    // An error near a lamp is magnified in the shadow, so that half is traced at full detail.
    let is_halved = LAMPS && given.tolerance > 0.0 && given.far < 1e30;
    let overlap = max(4.0 * given.tolerance, given.far / 16.0);
    var part = given;
    part.far = select(given.far, min(0.5 * given.far + overlap, given.far), is_halved);
    loop {
        trace(part);
        if was_cut_short() {
            return 0u;
        }
        if found.triangle != NONE {
            return SHADOW_BLOCKED;
        }
        state = select(0u, state, is_settled());
        if !LAMPS || part.far == given.far {
            break;
        }
        part.near = 0.5 * given.far - overlap;
        part.far = given.far;
        part.tolerance = 0.0;
    }
    return state;
}

@compute @workgroup_size(LISTED_THREADS)
fn trace_shadows(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if listed_place(group, thread) >= listed_count() {
        return;
    }
    let index = work[listed_place(group, thread)].x;
    let number = select(0u, work[listed_place(group, thread)].y, LAMPS);
    let receiver = out_receiver[index];
    use_light_of(view_of_pixel(index));
    let aim = aim_of(receiver, view_of_pixel(index), index, number);
    set_state(index, number, state_of_ray(ray_near(receiver, index, aim.start, aim.to_light, aim.far)));
}

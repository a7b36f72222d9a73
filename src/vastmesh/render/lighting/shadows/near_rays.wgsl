// Rays that start near a receiver, and how much detail they see.

#include jobs
#include listed_rays
#include origins

var<private> job_pixel: u32;

fn job_count() -> u32 {
    return listed_count();
}

fn job_view() -> u32 {
    return job_pixel / (frame.size.x * frame.size.y);
}

fn take_receiver(job: u32) -> Receiver {
    job_pixel = work[job].x;
    use_light_of(job_view());
    return out_receiver[job_pixel];
}

// A caster's error moves its shadow's edge on level ground by that error over the sun's sine. The
// share is the same for all pixels, since neighbours that chose by their own slopes would load
// several cuts of one place.
fn tolerance_of(receiver: Receiver) -> f32 {
    var share = clamp(abs(dot(frame.up, light.to_sun)), 1.0 / 16.0, 0.25);
    if light.has_lamp_shadows != 0u {
        share = min(share, 1.0 / 16.0);
    }
    return receiver.error * select(share, 1.0, is_set(receiver, RECEIVER_TRACED));
}

// A ray that sees the scene as the pixel's camera does, from a point relative to its eye.
fn ray_near(receiver: Receiver, start: vec3f, direction: vec3f, far: f32) -> Ray {
    let parts = eye_parts(job_view(), job_pixel);
    var eye = eye_of(job_view());
    eye.high = parts[0];
    eye.low = parts[1] + start;
    eye.viewer -= start;
    var made = ray_from(eye, direction, far);
    made.ignores_distance = is_set(receiver, RECEIVER_CAST);
    made.tolerance = tolerance_of(receiver);
    return made;
}

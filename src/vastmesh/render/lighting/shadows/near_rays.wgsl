// Rays that start near a receiver, and how much detail they see.

#include listed_rays
#include origins
#include traversal

fn view_of_pixel(index: u32) -> u32 {
    return index / (frame.size.x * frame.size.y);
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
fn ray_near(receiver: Receiver, index: u32, start: vec3f, direction: vec3f, far: f32) -> Ray {
    let parts = eye_parts(view_of_pixel(index), index);
    var eye = eye_of(view_of_pixel(index));
    eye.high = parts[0];
    eye.low = parts[1] + start;
    eye.viewer -= start;
    var made = ray_from(eye, direction, far);
    made.ignores_distance = is_set(receiver, RECEIVER_CAST);
    made.tolerance = tolerance_of(receiver);
    return made;
}

// Whether the ray that was just traced needs no further pass.
fn is_settled() -> bool {
    return !found.is_open && frame.group_share.y == 1u;
}

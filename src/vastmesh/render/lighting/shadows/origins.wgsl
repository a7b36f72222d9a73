// Where a pixel's shadow rays start.
//
// The rasteriser draws one cut of a model and rays see another, so a ray from the drawn point may
// start under the traced surface. A bias would move the shadow's edge. So the pixel's own ray is
// traced again near that point, in the shadow rays' cut, and they start where it *lands*.

#include deferred
#include lighting

// The nearest hit of a landing ray so far, as in `Found`.
struct Landing {
    key: u32,
    least_label: u32,
    normal: u32, // packed, on the eye's side
}

var<storage, read_write> out_receiver: array<Receiver>;
var<storage, read_write> landings: array<Landing>;

// How far apart the drawn and the traced surface may be.
fn gap_of(receiver: Receiver) -> f32 {
    return 1.5 * receiver.error + receiver.rounding;
}

// How far before and behind the drawn point the landing ray looks.
fn landing_reach(receiver: Receiver) -> f32 {
    let to_eye = unpacked_direction(receiver.to_eye);
    let cosine = dot(unpacked_direction(receiver.face_normal), to_eye);
    return min(gap_of(receiver) / max(cosine, 0.0625), 0.5 * dot(receiver.point, -to_eye));
}

// A point just off the traced surface, and that surface's normal, or zeros if it is not known.
struct Origin {
    point: vec3f,
    normal: vec3f,
}

fn origin_of(receiver: Receiver, index: u32) -> Origin {
    let to_eye = unpacked_direction(receiver.to_eye);
    var normal = unpacked_direction(receiver.face_normal);
    var back = 0.0;
    if is_set(receiver, RECEIVER_COARSE) {
        let landing = landings[index];
        // A ray that meets the other side started inside a bump, which it saw edge on.
        if landing.key == 0u || is_back_key(landing.key) != is_set(receiver, RECEIVER_BACK) {
            return Origin(receiver.point + normal * gap_of(receiver), vec3f(0.0));
        }
        normal = unpacked_direction(landing.normal);
        back = landing_reach(receiver) - depth_of(landing.key);
    }
    // Towards the eye space is known to be free, so the point never leaves a room at a corner.
    return Origin(receiver.point + (to_eye * back + (normal + to_eye) * receiver.rounding), normal);
}

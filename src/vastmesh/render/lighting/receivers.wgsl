// The records in which `resolve` leaves a pixel for the stages that light it.

#include frame

#struct Receiver
#struct Finish

const HOME_SHIFT = 9u;
const HOME_BATCHES = (NONE >> HOME_SHIFT) / PLANTS_PER_PAGE;

// A receiver's batch, unless there are too many, and for a plant its index in its cell.
fn packed_home(batch: u32, index: u32) -> u32 {
    return (min(batch, HOME_BATCHES) * PLANTS_PER_PAGE + index % PLANTS_PER_PAGE) << HOME_SHIFT;
}

fn home_of(receiver: Receiver) -> vec2u {
    let home = receiver.flags >> HOME_SHIFT;
    let batch = home / PLANTS_PER_PAGE;
    return vec2u(select(batch, NONE, batch == HOME_BATCHES), home % PLANTS_PER_PAGE);
}

// A unit vector on an octahedron, to 5 × 10⁻⁵ radians. The axes are exact.
fn packed_direction(v: vec3f) -> u32 {
    let flat = v.xy / max(abs(v.x) + abs(v.y) + abs(v.z), 1e-30);
    let folded = (1.0 - abs(flat.yx)) * select(vec2f(1.0), vec2f(-1.0), flat < vec2f(0.0));
    return pack2x16snorm(select(flat, folded, v.z < 0.0));
}

fn unpacked_direction(word: u32) -> vec3f {
    let flat = unpack2x16snorm(word);
    let z = 1.0 - abs(flat.x) - abs(flat.y);
    let fold = max(-z, 0.0);
    return normalize(vec3f(flat + select(vec2f(fold), vec2f(-fold), flat >= vec2f(0.0)), z));
}

// Two levels of the depth pyramid, `step.index` and the next. A texel is the farthest key below it.

#include frame
#include step

var<storage, read> visibility: array<vec2u>;
var<storage, read_write> pyramid: array<u32>;

fn key_below(at: vec2u) -> u32 {
    if FROM_PIXELS {
        return visibility[pixel_index(0u, min(at, frame.size - 1u))].y;
    }
    let below = frame.pyramid[step.index - 1u];
    let texel = min(at, below.xy - 1u);
    return pyramid[below.z + texel.y * below.x + texel.x];
}

fn store(level: u32, texel: vec2u, key: u32) -> u32 {
    let extent = frame.pyramid[level];
    if all(texel < extent.xy) {
        pyramid[extent.z + texel.y * extent.x + texel.x] = key;
    }
    return key;
}

fn reduce(texel: vec2u) -> u32 {
    let at = 2u * texel;
    let top = min(key_below(at), key_below(at + vec2u(1u, 0u)));
    let bottom = min(key_below(at + vec2u(0u, 1u)), key_below(at + 1u));
    return store(step.index, texel, min(top, bottom));
}

@compute @workgroup_size(64)
fn build_pyramid(@builtin(global_invocation_id) thread: vec3u) {
    let at = 2u * thread.xy;
    let top = min(reduce(at), reduce(at + vec2u(1u, 0u)));
    store(step.index + 1u, thread.xy, min(top, min(reduce(at + vec2u(0u, 1u)), reduce(at + 1u))));
}

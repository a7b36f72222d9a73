// Lists the band's rays that are still open: with LANDING those that land, otherwise those to the
// lights. A thread takes one light and a tile of pixels, which keeps neighbours together.

#include listed_rays
#include origins

#if LANDING
fn is_open(view: u32, index: u32, number: u32) -> bool {
    let flags = out_receiver[index].flags & (RECEIVER_COARSE | RECEIVER_LANDED);
    if flags == RECEIVER_COARSE && frame.is_first_pass != 0u {
        landings[index] = Landing();
    }
    return flags == RECEIVER_COARSE;
}
#else
#include aims

fn is_open(view: u32, index: u32, number: u32) -> bool {
    if frame.is_first_pass != 0u {
        set_state(index, number, aim_of(out_receiver[index], view, index, number).state);
    }
    return state_at(index, number) == 0u && seeks_light(out_receiver[index], number);
}
#endif

fn index_in_tile(first: u32, place: u32) -> u32 {
    return first + place / RAY_TILE * frame.size.x + place % RAY_TILE;
}

@compute @workgroup_size(8, 8)
fn list_open_rays(@builtin(global_invocation_id) thread: vec3u) {
    let corner = thread.xy * RAY_TILE;
    if any(corner >= frame.size) {
        return;
    }
    let view = thread.z % frame.view_count;
    let number = thread.z / frame.view_count;
    let first = pixel_index(view, corner);
    use_light_of(view);
    var open = 0u;
    for (var place = 0u; place < RAY_TILE * RAY_TILE; place++) {
        if all(corner + vec2u(place % RAY_TILE, place / RAY_TILE) < frame.size) {
            let index = index_in_tile(first, place);
            open |= u32(is_open(view, index, number) && is_in_band(index)) << place;
        }
    }
    open &= select(NONE, 1u, frame.is_probe != 0u);
    for (var at = reserve(COUNT_RAYS, countOneBits(open)); open != 0u; at++) {
        work[at] = vec2u(index_in_tile(first, firstTrailingBit(open)), number);
        open &= open - 1u;
    }
}

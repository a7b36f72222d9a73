// Where each pixel's ray to each light goes, and what it has found. Light 0 is the sun.

#include origins
#if LAMPS
#include lamps
#endif

var<storage, read_write> shadow_states: array<atomic<u32>>;

// A lamp that lies on a wall is not behind it.
const LAMP_CLEARANCE = 1e-3;

struct Aim {
    state: u32, // 0 unless it is known without a ray
    start: vec3f,
    to_light: vec3f,
    far: f32,
}

fn state_at(index: u32, number: u32) -> u32 {
    let place = state_place(index, number);
    return (atomicLoad(&shadow_states[place.x]) >> place.y) & 3u;
}

fn set_state(index: u32, number: u32, state: u32) {
    let place = state_place(index, number);
    if LAMPS {
        atomicAnd(&shadow_states[place.x], ~(3u << place.y));
        atomicOr(&shadow_states[place.x], state << place.y);
    } else {
        atomicStore(&shadow_states[place.x], state);
    }
}

fn seeks_light(receiver: Receiver, number: u32) -> bool {
    return is_set(receiver, select(RECEIVER_LIT, RECEIVER_SEEKS_SUN, number == 0u));
}

fn aim_of(receiver: Receiver, view: u32, index: u32, number: u32) -> Aim {
    if !seeks_light(receiver, number) {
        return Aim();
    }
    let origin = origin_of(receiver, index);
    var aim = Aim(0u, origin.point, light.to_sun, 1e30);
#if LAMPS
    if number > 0u {
        let eye = eye_parts(view, index);
        let lamp = lamp_of(view, number - 1u);
        let way = way_to(lamp, eye[0], eye[1], origin.point);
        let share = lamp_share(lamp, way_to(lamp, eye[0], eye[1], receiver.point));
        if lamp.has_shadows == 0u || share == 0.0 {
            aim.state = SHADOW_CLEAR;
            return aim;
        }
        aim.to_light = unit(way, aim.to_light);
        aim.far = (1.0 - LAMP_CLEARANCE) * length(way);
    }
#endif
    let faces_away = any(origin.normal != vec3f(0.0)) && dot(origin.normal, aim.to_light) <= 0.0;
    aim.state = select(0u, SHADOW_BLOCKED, faces_away);
    return aim;
}

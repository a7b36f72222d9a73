// For the stages of `lighting`: where a pixel's surface is, and which shadow rays it needs.

#include plane
#include receivers

var<storage, read_write> out_receiver: array<Receiver>;

// How far float32 may put a hit off its triangle.
fn rounding_at(hit: Hit) -> f32 {
    let piece = hit.seen.piece;
    let back = linear_part(transpose(views[piece.view].world_from_rays));
    let m = back * linear_part(piece.rays_from_shape);
    let far = largest_of(corner_positions(hit.seen));
    let origin = back * piece.rays_from_shape[3];
    let terms = mat3x3f(abs(m[0]), abs(m[1]), abs(m[2])) * far + abs(origin);
    var reach = max(max(terms.x, terms.y), terms.z);
    if is_vast(piece, hit.seen.facet.in_rays, views[piece.view].focal) {
        reach = dot(abs(hit.surface.face_normal), terms);
    }
    return 5e-7 * reach + 1e-6 * length(hit.point);
}

fn write_receiver(index: u32, hit: Hit) {
    let draw = &draws[hit.seen.piece.draw];
    let depth = depth_of(hit.key);
    let is_lit = SHADING == SHADING_SHADED && !hit.surface.is_unlit;
    let is_facing = any(dot(hit.surface.normal, light.to_sun) * light.sun_color > vec3f(0.0));
    let shows_shadow = is_lit && is_facing && depth <= light.shadow_distance;
    let seeks_sun = shows_shadow || light.marks_all_shadows != 0u;
    var flags = RECEIVER_LIT * u32(is_lit) | RECEIVER_BACK * u32(is_back_key(hit.key))
        | RECEIVER_SHOWS_SUN_SHADOW * u32(shows_shadow) | RECEIVER_SEEKS_SUN * u32(seeks_sun);
#if TRACED
    let error = select(0.0, frame.max_error, CUTS);
    flags |= RECEIVER_TRACED | RECEIVER_CAST * u32(CAST);
#else
    let error = frame.max_error * w_at(depth) / views[hit.view].focal;
    // A surface that casts no shadow cannot shade itself either.
    let is_exact = !is_baked(hit.seen.piece.flags) || ((*draw).rules & RULE_FULL_DETAIL) != 0u;
    let casts = ((*draw).rules & RULE_NO_SHADOW) == 0u && hit.surface.opacity >= SOLID_OPACITY;
    let seeks_light = seeks_sun || (is_lit && light.has_lamp_shadows != 0u);
    flags |= RECEIVER_COARSE * u32(seeks_light && error > 0.0 && !is_exact && casts);
#endif
    flags |= packed_home((*draw).batch, (*draw).index);
    var normal = packed_direction(hit.surface.face_normal);
    var rounding = rounding_at(hit);
    if is_point(hit.seen) {
        // Its neighbours' discs are all around it, and it has no normal. What both the eye and the
        // sun see has the direction between them on its outside.
        normal = packed_direction(unit(hit.to_eye + light.to_sun * f32(seeks_sun), light.to_sun));
        rounding += 1.5 * (hit.seen.piece.radius + error);
        flags &= ~RECEIVER_COARSE;
    }
    out_receiver[index] =
        Receiver(hit.point, flags, normal, packed_direction(hit.to_eye), error, rounding);
}

fn clear_receiver(index: u32, view: u32, pixel: vec2i) {
    let ray = ray_at(view, pixel);
    var receiver = Receiver();
    if light.shows_environment != 0u && is_ray(ray) {
        receiver.flags = RECEIVER_ENVIRONMENT;
        receiver.to_eye = packed_direction(-direction_of(view, ray));
    }
    out_receiver[index] = receiver;
}

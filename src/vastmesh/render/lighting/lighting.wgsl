// How a surface reflects the sun and ambient light. Points are relative to the eye.

#include frame

#struct Light

struct Surface {
    face_normal: vec3f,
    normal: vec3f,
    albedo: vec3f,
    opacity: f32,
    emissive: vec3f,
    metallic: f32,
    roughness: f32,
    is_unlit: bool,
}

#if OWN_LIGHTS
var<storage, read> lights: array<Light>;
var<private> light: Light;

fn use_light_of(view: u32) {
    light = lights[view];
}
#else
var<uniform> light: Light;

fn use_light_of(view: u32) {}
#endif

#if CASCADES
var<storage, read> shadow_map: array<vec2u>;

fn is_lit_at(cascade: u32, texel: vec2u, depth: f32) -> f32 {
    let key = shadow_map[(cascade * light.shadow_side + texel.y) * light.shadow_side + texel.x].y;
    return f32(key <= key_of(max(depth, 0.0)));
}

fn sunlight_at(point: vec3f, face_normal: vec3f) -> f32 {
    let depth = dot(views[0].rays_from_world[2].xyz, point);
    let cascade = u32(dot(vec4f(light.shadow_ends < vec4f(depth)), vec4f(1.0)));
    if cascade >= SHADOW_CASCADES {
        return 1.0;
    }
    let first = 3u * cascade;
    let all_rows = &light.shadow_rows;
    let rows = mat3x4f((*all_rows)[first], (*all_rows)[first + 1u], (*all_rows)[first + 2u]);
    // The sun's view has its own cut of the surface, which may lie about this far from ours.
    let bias = light.shadow_bias / length(rows[0].xyz);
    let at = vec4f(point + (face_normal + light.to_sun) * bias, 1.0) * rows;
    let place = clamp(at.xy, vec2f(1.0), vec2f(f32(light.shadow_side) - 2.0));
    var lit = 0.0;
    for (var i = 0u; i < 9u; i++) {
        let texel = vec2u(place + 0.5) + vec2u(i % 3u, i / 3u) - 1u;
        let weight = saturate(1.5 - abs(vec2f(texel) - place));
        lit += weight.x * weight.y * is_lit_at(cascade, texel, at.z);
    }
    return 0.25 * lit;
}
#else
fn sunlight_at(point: vec3f, face_normal: vec3f) -> f32 {
    return 1.0;
}
#endif

fn sky_toward(direction: vec3f) -> vec3f {
    let low = 1.0 - saturate(dot(direction, frame.up));
    let glow = pow(saturate(dot(direction, light.to_sun)), 12.0);
    let haze = low * low * low * low * low;
    return mix(light.zenith, light.horizon, haze) + 0.15 * glow * light.sun_color;
}

fn diffuse_of(surface: Surface) -> vec3f {
    return surface.albedo * (1.0 - surface.metallic);
}

fn reflectance_of(surface: Surface) -> vec3f {
    return mix(vec3f(0.04), surface.albedo, surface.metallic);
}

// GGX with Smith's and Schlick's approximations, as in the glTF specification, times π.
fn highlight(surface: Surface, to_eye: vec3f, to_light: vec3f) -> vec3f {
    let half = renormalised(to_eye + to_light, surface.normal);
    let cosines = saturate(surface.normal * mat3x3f(half, to_eye, to_light));
    let alpha = max(surface.roughness * surface.roughness, 0.01);
    let lobe = alpha / (cosines.x * cosines.x * (alpha * alpha - 1.0) + 1.0);
    let masking = 0.5 / max(mix(2.0 * cosines.y * cosines.z, cosines.y + cosines.z, alpha), 1e-3);
    let grazing = 1.0 - saturate(dot(half, to_eye));
    let squared = grazing * grazing;
    let fresnel = mix(reflectance_of(surface), vec3f(1.0), squared * squared * grazing);
    return fresnel * (lobe * lobe * masking);
}

// What the eye gets of a light under which a white surface that faces it shows 1.
fn reflected(surface: Surface, to_eye: vec3f, to_light: vec3f) -> vec3f {
    let facing = max(dot(surface.normal, to_light), 0.0);
    return facing * (diffuse_of(surface) + highlight(surface, to_eye, to_light));
}

fn ambient_light(surface: Surface, to_eye: vec3f) -> vec3f {
    // Brighter from above and from the viewer, so that shapes still read on their shaded side.
    let upward = dot(surface.normal, frame.up);
    let openness = 0.6 + 0.25 * upward + 0.4 * saturate(dot(surface.normal, to_eye));
    // Metal has nothing to mirror but the ambient light, so it gets a double share.
    let scattered = diffuse_of(surface) + 2.0 * reflectance_of(surface) * surface.metallic;
    return light.ambient * openness * scattered;
}

fn through_haze(color: vec3f, point: vec3f, to_eye: vec3f) -> vec3f {
    if !SKY {
        return color;
    }
    return mix(sky_toward(-to_eye), color, exp(-length(point) * light.haze_per_unit));
}

// Lays a share of the ground grid's colour over a colour with straight alpha.
fn under_grid(color: vec4f, cover: f32) -> vec4f {
    if cover == 0.0 {
        return color;
    }
    let alpha = mix(color.a, 1.0, cover);
    return vec4f(mix(color.rgb, light.grid_color.rgb, cover / max(alpha, 1e-6)), alpha);
}

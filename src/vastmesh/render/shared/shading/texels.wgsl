// Addressing a texture: its transform, its mip level, and the four texels around a point.

#include intersect
#include tables

struct Quad {
    texel: vec2u, // the top left one
    blend: vec2f,
}

fn image_from_uv(texture: Texture) -> mat3x2f {
    return transpose(mat2x3f(texture.u_row, texture.v_row));
}

fn in_image(texture: Texture, at: Footprint) -> Footprint {
    let m = image_from_uv(texture);
    return Footprint(m * vec3f(at.uv, 1.0), mat2x2f(m[0], m[1]) * at.steps);
}

fn level_of(first_level: u32, index: u32) -> Level {
    return load_Level(first_level + index * Level_WORDS);
}

// Of its finest level, in texels.
fn size_of(texture: Texture) -> vec2f {
    return vec2f(level_of(texture.first_level, 0u).size);
}

fn mip_at(level_count: u32, size: vec2f, at: Footprint) -> f32 {
    let across = at.steps[0] * size;
    let down = at.steps[1] * size;
    let longest = max(dot(across, across), dot(down, down));
    return min(0.5 * log2(clamp(longest, 1.0, 1e30)), f32(level_count - 1u));
}

fn is_nearest(flags: u32, mip: f32) -> bool {
    return (flags & select(TEXTURE_MAGNIFY_NEAREST, TEXTURE_MINIFY_NEAREST, mip > 0.0)) != 0u;
}

fn quad_at(wrap: vec2u, level: Level, uv: vec2f, is_nearest: bool) -> Quad {
    let size = vec2f(level.size);
    let mirrored = 1.0 - abs(2.0 * fract(0.5 * uv) - 1.0);
    let held = select(uv, mirrored, wrap == vec2u(WRAPMODE_MIRROR)) * size - 0.5;
    let repeated = fract(uv - 0.5 / size) * size;
    let repeats = wrap == vec2u(WRAPMODE_REPEAT);
    let place = select(clamp(held, vec2f(0.0), size - 1.0), repeated, repeats);
    let texel = min(vec2u(place), level.size - 1u);
    let blend = place - vec2f(texel);
    return Quad(texel, select(blend, floor(blend + 0.5), is_nearest));
}

fn mask_bit(level: Level, x: u32, y: u32) -> f32 {
    return f32((tables(level.first_word + y * level.row_words + x / 32u) >> (x % 32u)) & 1u);
}

// An alpha mask on one triangle.
struct Mask {
    level_count: u32, // 0 if it has none
    first_level: u32,
    size: vec2f,
    wrap: vec2u,
    flags: u32,
    uvs: mat3x2f, // in the image
}

fn mask_on(word: u32, uvs: mat3x2f) -> Mask {
    let texture = load_Texture(word);
    let corners = mat3x3f(vec3f(uvs[0], 1.0), vec3f(uvs[1], 1.0), vec3f(uvs[2], 1.0));
    let placed = image_from_uv(texture) * corners;
    return Mask(texture.level_count, texture.first_level, size_of(texture), texture.wrap, texture.flags, placed);
}

fn mask_keeps(mask: Mask, at: Footprint) -> bool {
    let mip = mip_at(mask.level_count, mask.size, at);
    let level = level_of(mask.first_level, u32(mip + 0.5));
    // Coarser levels keep the source's cover texel by texel. Blending would shrink a lone one by 39%.
    let quad = quad_at(mask.wrap, level, at.uv, mip >= 0.5 || is_nearest(mask.flags, mip));
    let a = quad.texel;
    let b = a + 1u;
    let top = mix(mask_bit(level, a.x, a.y), mask_bit(level, b.x, a.y), quad.blend.x);
    let bottom = mix(mask_bit(level, a.x, b.y), mask_bit(level, b.x, b.y), quad.blend.x);
    return mix(top, bottom, quad.blend.y) >= 0.5;
}

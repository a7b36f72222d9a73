// Trilinear and anisotropic sampling of textures whose tiles stream through the page pool.

#include color
#include feedback
#include pages
#include texels

// Set when the pixel being shaded needs a page that is not resident.
var<private> is_missing: bool;
// The pages that it needs: its faces, three `Values`, five of its anisotropic texture and two each
// of three others. With its cluster's page, that is the pool's working reserve.
const MOST_NEEDED = 15u;
var<private> needed_pages: array<u32, MOST_NEEDED>;
var<private> needed_count: u32;

// Reports that this pixel needs a page, and returns its entry, or 0 if it is absent.
// It is worth as much as geometry that is `error_px` off.
fn need_page(page: u32, error_px: f32) -> u32 {
    needed_pages[min(needed_count, MOST_NEEDED - 1u)] = page;
    needed_count++;
    let entry = page_table[page];
    let is_resident = (entry & ENTRY_RESIDENT) != 0u;
    report_page(page, bitcast<u32>(error_px), select(REQUEST_UNMET, 0u, is_resident));
    is_missing |= !is_resident;
    return select(0u, entry, is_resident);
}

// A footprint that is longer than this many times its width is blurred across.
const MOST_ANISOTROPY = 8.0;

// A line of samples that together cover a pixel's footprint.
struct Probe {
    uv: vec2f,
    axis: vec2f, // in the image, for each texel of the finest level along the footprint
    length: f32, // both in those texels
    width: f32,
    is_nearest: bool,
}

// Returns a texel's tile, and its place in that. Constants divide far faster than variables.
fn tiled(level: Level, texel: vec2u) -> vec4u {
    let is_aligned = level.row_words == ALIGNED_ROW_WORDS;
    let aligned = vec2u(ALIGNED_TILE_WIDTH, ALIGNED_TILE_HEIGHT);
    let tile = select(texel / TILE_TEXELS, texel / aligned, is_aligned);
    return vec4u(tile, texel - tile * select(vec2u(TILE_TEXELS), aligned, is_aligned));
}

fn texel_at(word: u32, is_srgb: bool) -> vec4f {
    let stored = unpack4x8unorm(pages(word));
    return vec4f(select(stored.rgb, linear_from_srgb(stored.rgb), is_srgb), stored.a);
}

fn bilinear(top: u32, row_words: u32, blend: vec2f, is_srgb: bool) -> vec4f {
    let bottom = top + row_words;
    return mix(
        mix(texel_at(top, is_srgb), texel_at(top + 1u, is_srgb), blend.x),
        mix(texel_at(bottom, is_srgb), texel_at(bottom + 1u, is_srgb), blend.x),
        blend.y,
    );
}

// One of a probe's samples: its page, and the top left of its four texels there.
struct Tap {
    page: u32,
    word: u32,
    blend: vec2f,
}

fn tap_at(texture: Texture, level: Level, uv: vec2f, is_nearest: bool) -> Tap {
    let quad = quad_at(texture.wrap, level, uv, is_nearest);
    let at = tiled(level, quad.texel);
    let tiles_across = tiled(level, level.size - 1u).x + 1u;
    let word = level.first_word + at.w * level.row_words + at.z;
    return Tap(level.first_page + at.y * tiles_across + at.x, word, quad.blend);
}

// Without a tile it falls back to coarser levels, which only an interactive frame keeps.
// Samples beyond `most_pages`, at a corner of tiles, are left out.
fn sample_level(texture: Texture, wanted: u32, probe: Probe, most_pages: u32, is_srgb: bool) -> vec4f {
    var color = vec4f(0.5);
    var end = texture.level_count;
    for (var index = wanted; index < end; index++) {
        let level = level_of(texture.first_level, index);
        let width = max(probe.width, f32(1u << index));
        let count = clamp(ceil(probe.length / width - 0.3), 1.0, MOST_ANISOTROPY);
        let step = probe.axis * ((probe.length - width) / max(count - 1.0, 1.0));
        let first = 0.5 - 0.5 * count;
        var tap = tap_at(texture, level, probe.uv + first * step, probe.is_nearest);
        var sum = vec4f(0.0);
        var taken = 0.0;
        var is_whole = true;
        for (var page_count = 0u; page_count < most_pages && taken < count; page_count++) {
            let page = tap.page;
            let entry = need_page(page, f32(2u << (index - wanted)));
            is_whole &= entry != 0u;
            while tap.page == page && taken < count {
                sum += bilinear(first_word_of(entry) + tap.word, level.row_words, tap.blend, is_srgb);
                taken += 1.0;
                tap = tap_at(texture, level, probe.uv + (first + taken) * step, probe.is_nearest);
            }
        }
        color = select(color, sum / taken, is_whole);
        end = select(end, 0u, is_whole || frame.allows_stand_ins == 0u);
    }
    return color;
}

// The footprint is an ellipse, whose axes are the singular vectors of its steps.
fn probe_of(texture: Texture, size: vec2f, at: Footprint, is_anisotropic: bool) -> Probe {
    let across = clamp(at.steps[0] * size, vec2f(-1e6), vec2f(1e6));
    let down = clamp(at.steps[1] * size, vec2f(-1e6), vec2f(1e6));
    let squares = across * across + down * down;
    let mixed = across.x * across.y + down.x * down.y;
    let half = 0.5 * (squares.x - squares.y);
    let spread = sqrt(half * half + mixed * mixed);
    let long = sqrt(max(0.5 * (squares.x + squares.y) + spread, 1.0));
    let along = select(vec2f(mixed, spread - half), vec2f(spread + half, mixed), half > 0.0);
    let axis = along * inverseSqrt(max(dot(along, along), 1e-30)) / size;

    var width = max(abs(across.x * down.y - across.y * down.x) / long, long / MOST_ANISOTROPY);
    if (texture.flags & TEXTURE_ISLANDS) != 0u { // A long line would reach past an island's gutter.
        width = max(width, min(0.5 * long - 1.0, 2.0));
    }
    let nearest = is_nearest(texture.flags, long - 1.001);
    return Probe(at.uv, axis, long, select(long, max(width, 1.0), is_anisotropic && !nearest), nearest);
}

struct Map {
    texture: Texture,
    size: vec2f,
}

fn map_at(word: u32) -> Map {
    let texture = load_Texture(word);
    return Map(texture, size_of(texture));
}

fn sample_map(map: Map, surface: Footprint, is_srgb: bool, is_anisotropic: bool) -> vec4f {
    let texture = map.texture;
    let probe = probe_of(texture, map.size, in_image(texture, surface), is_anisotropic);
    var mip = min(log2(probe.width), f32(texture.level_count - 1u));
    mip = select(mip, floor(mip), probe.is_nearest);
    var color = vec4f(0.0);
    for (var index = u32(mip); f32(index) < mip + 1.0; index++) {
        let most_pages = select(2u, 3u, index == u32(mip));
        color += (1.0 - abs(f32(index) - mip)) * sample_level(texture, index, probe, most_pages, is_srgb);
    }
    return color;
}

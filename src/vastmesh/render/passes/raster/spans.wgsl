// Narrowing a line of a tile to the pixels that a triangle may cover. Each is still tested.

#include rays

// Where a triangle's edges cross the lines of a tile, in pixels from the start of each line.
struct Crossings {
    first: vec3f,
    per_line: vec3f,
    slack: vec3f, // more than rounding can move them, here or in a pixel's own test
    is_rising: vec3<bool>, // the weight of the opposite corner, along a line
}

// A pixel as its place along a line and its line, and back.
fn in_lines(pixel: vec2i) -> vec2i {
    return select(pixel.yx, pixel, TILE_LINES_ARE_ROWS);
}

// For the tile that starts at this ray, without a lens. A point's equal corners narrow nothing.
fn crossings_of(corners: mat3x3f, ray: vec2f) -> Crossings {
    let t = transpose(corners);
    let w = select(t[2], vec3f(1.0), ORTHOGRAPHIC);
    let x = t[0] - ray.x * w;
    let y = t[1] - ray.y * w;
    let offsets = abs(x) + abs(y) + f32(2 * TILE_SIDE) * abs(w);
    let terms = offsets + (abs(ray.x) + abs(ray.y)) * abs(w);
    let rounding = 1e-6 * (offsets.yzx * terms.zxy + offsets.zxy * terms.yzx) + 1e-30;
    let along = select(cross(w, x), cross(y, w), TILE_LINES_ARE_ROWS);
    let across = select(cross(y, w), cross(w, x), TILE_LINES_ARE_ROWS);
    let is_rising = along > vec3f(0.0);
    let inverse = 1.0 / max(abs(along), rounding / 1024.0);
    let to_zero = select(inverse, -inverse, is_rising);
    return Crossings(cross(x, y) * to_zero, across * to_zero, rounding * inverse, is_rising);
}

// The whole places from 0 to `last` that lie after some crossings and before the others.
fn span_between(at: vec3f, slack: vec3f, is_start: vec3<bool>, last: f32) -> vec2f {
    let starts = select(vec3f(0.0), at - slack, is_start);
    let ends = select(at + slack, vec3f(last), is_start);
    let start = ceil(max(max(starts.x, starts.y), max(starts.z, 0.0)));
    let end = floor(min(min(ends.x, ends.y), min(ends.z, last)));
    return select(vec2f(last + 1.0, -1.0), vec2f(start, end), start <= end);
}

// The first and the last place of a line where the three weights may have one sign.
fn span_of(crossings: Crossings, line: i32, last: i32) -> vec2i {
    let at = crossings.first + crossings.per_line * f32(line);
    let positive = span_between(at, crossings.slack, crossings.is_rising, f32(last));
    let negative = span_between(at, crossings.slack, !crossings.is_rising, f32(last));
    return vec2i(vec2f(min(positive.x, negative.x), max(positive.y, negative.y)));
}

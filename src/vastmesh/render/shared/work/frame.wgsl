// What every pass knows of the frame.

#struct Frame
#struct View

var<uniform> frame: Frame;
#if RAY_VIEWS
var<private> views: array<View, 1>; // See own_views.wgsl.
#else
#if PREFERS_UNIFORMS
#if ONE_VIEW
var<uniform> views: array<View, 1>;
#else
var<uniform> views: array<View, MAX_VIEWS>;
#endif
#else
var<storage, read> views: array<View>;
#endif
#endif

alias Affine = mat4x3f;

// Fused in one fixed order: a vertex must land on the same bits in every triangle that shares it.
fn apply(m: Affine, p: vec3f) -> vec3f {
    return fma(m[0], p.xxx, fma(m[1], p.yyy, fma(m[2], p.zzz, m[3])));
}

// The difference of two nearby positions, which is exact. WGSL lets a compiler regroup a sum, as
// Metal's fast maths do, and that would lose the small terms added next. None regroups across `max`.
fn exact_difference(a: vec3f, b: vec3f) -> vec3f {
    return max(a - b, vec3f(-1e38));
}

fn linear_part(m: Affine) -> mat3x3f {
    return mat3x3f(m[0], m[1], m[2]);
}

// Likewise fused, so that every variant of a shader composes the same matrix.
fn compose(outer: Affine, inner: Affine) -> Affine {
    let l = Affine(outer[0], outer[1], outer[2], vec3f(0.0));
    let origin = apply(outer, inner[3]);
    return Affine(apply(l, inner[0]), apply(l, inner[1]), apply(l, inner[2]), origin);
}

fn largest_of(m: mat3x3f) -> vec3f {
    return max(max(abs(m[0]), abs(m[1])), abs(m[2]));
}

fn cofactors(m: mat3x3f) -> mat3x3f {
    return mat3x3f(cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1]));
}

// For a vector whose length is 1 or so, unless it has cancelled out.
fn renormalised(v: vec3f, otherwise: vec3f) -> vec3f {
    let square = dot(v, v);
    return select(otherwise, v * inverseSqrt(square), square > 1e-30);
}

fn unit(v: vec3f, otherwise: vec3f) -> vec3f {
    let largest = max(max(abs(v.x), abs(v.y)), abs(v.z));
    return select(otherwise, normalize(v / largest), largest > 0.0);
}

// Two axes across a unit vector, and then itself. After Duff et al., "Building an Orthonormal
// Basis, Revisited" (2017).
fn axes_along(z: vec3f) -> mat3x3f {
    let side = select(1.0, -1.0, z.z < 0.0);
    let a = -1.0 / (side + z.z);
    let b = z.x * z.y * a;
    let x = vec3f(1.0 + side * z.x * z.x * a, side * b, -side * z.x);
    return mat3x3f(x, vec3f(b, side + z.y * z.y * a, -z.y), z);
}

// From the two shortest edges: a sliver's long ones are so nearly parallel that they cancel.
fn normal_of_corners(p: mat3x3f) -> vec3f {
    let a = p[2] - p[1];
    let b = p[0] - p[2];
    let c = p[1] - p[0];
    let lengths = vec3f(dot(a, a), dot(b, b), dot(c, c));
    let unless_a = select(cross(a, b), cross(c, a), lengths.y >= lengths.z);
    return unit(select(unless_a, cross(b, c), lengths.x >= max(lengths.y, lengths.z)), vec3f(0.0));
}

// What divides X and Y of a point at this depth to give its ray.
fn w_at(depth: f32) -> f32 {
    return select(depth, 1.0, ORTHOGRAPHIC);
}

// A constant where there is one view, which lets its fields be loaded once for all threads.
fn view_index(index: u32) -> u32 {
    return select(0u, index, MANY_VIEWS);
}

fn pixel_index(view: u32, pixel: vec2u) -> u32 {
    return (view * frame.size.y + pixel.y) * frame.size.x + pixel.x;
}

// Whether this pass traces a pixel's rays.
fn is_in_band(index: u32) -> bool {
    return index >= frame.band.x && index < frame.band.y;
}

// A pixel of the visibility buffer that names no triangle has one of these.
const UNSHADED = 0u; // its depth stands, and any triangle at that depth takes the pixel again
const SHADED = NONE;
const SHADED_POINT = NONE - 1u;

// Of two faces back to back, the one that faces the eye must win, however their depths round. So a
// back counts as this many float32 steps farther, 2 to 4 parts in a million.
const BACK_FACE_STEPS = 32u;

// Nearer is greater, and 0 is empty. The lowest bit tells the sides apart, so no depth is lost.
fn key_of_side(depth: f32, is_back: bool) -> u32 {
    return ~((bitcast<u32>(depth) << 1u) + select(0u, 2u * BACK_FACE_STEPS + 1u, is_back));
}

fn key_of(depth: f32) -> u32 {
    return key_of_side(depth, false);
}

fn is_back_key(key: u32) -> bool {
    return (key & 1u) == 0u;
}

fn depth_bits_of(key: u32) -> u32 {
    return (~key >> 1u) - (~key & 1u) * BACK_FACE_STEPS;
}

fn depth_of(key: u32) -> f32 {
    return bitcast<f32>(depth_bits_of(key));
}

fn hash(value: u32) -> u32 {
    var x = (value ^ (value >> 16u)) * 0x7feb352du;
    x = (x ^ (x >> 15u)) * 0x846ca68bu;
    return x ^ (x >> 16u);
}

// Whether something belongs to this pass. Its label must not depend on where it is loaded.
fn is_in_share(label: u32, share: vec2u) -> bool {
    return share.y == 1u || hash(label) % share.y == share.x;
}

fn hash3(value: vec3u) -> u32 {
    return hash(value.x ^ hash(value.y ^ hash(value.z + 0x9e3779b9u)));
}

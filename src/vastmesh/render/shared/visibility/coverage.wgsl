// Drawing one triangle at one pixel: the part that all three sizes of rasteriser share.

#include queues
#include rays
#include section
#include step
#include triangle

const SMALL_PIXELS = 32; // one thread tests this many; beyond it several take over
const TILE_SIDE = 32;

#if ATOMICS_64
var<storage, read_write> visibility: array<atomic<u64>>;

fn write_pixel(index: u32, key: u32, id: u32) {
    atomicMax(&visibility[index], (u64(key) << 32u) | u64(id));
}
#else
var<storage, read_write> visibility: array<atomic<u32>>;

// Everything is drawn twice: first to settle the depth, then to name who has that depth.
fn write_pixel(index: u32, key: u32, id: u32) {
    if step.index == 0u {
        if atomicMax(&visibility[2u * index + 1u], key) < key {
            atomicStore(&visibility[2u * index], UNSHADED);
        }
    } else if atomicLoad(&visibility[2u * index + 1u]) == key {
        atomicMax(&visibility[2u * index], id); // A pixel that is SHADED stays so.
    }
}
#endif

#each PRIMITIVES #include $:raster

fn triangle_named(id: u32) -> Triangle {
    let piece = piece_of(work[id >> TRIANGLE_BITS]);
    let positions = positions_of(piece, corners_of(piece, id % MAX_CLUSTER_TRIANGLES).vertices);
    var triangle = triangle_of(piece, id, in_ray_space(piece, positions));
    triangle.plane = plane_if_vast(piece, positions, triangle.corners, views[piece.view].focal);
    return triangle;
}

// The pixels whose rays may meet the part of a triangle that is in front of the camera.
fn bounds_of(flags: u32, corners: mat3x3f, radius: f32, view: u32) -> Rect {
#choose ELEMENTS is_$(flags) return $_rect(corners, radius, view);
}

fn triangles_rect(corners: mat3x3f, radius: f32, view: u32) -> Rect {
    let z = vec3f(corners[0].z, corners[1].z, corners[2].z);
    if all(z <= vec3f(0.0)) {
        return Rect(vec2i(0), vec2i(-1));
    }
    if ORTHOGRAPHIC || all(z > vec3f(0.0)) {
        let a = corners[0].xy / w_at(z.x);
        let b = corners[1].xy / w_at(z.y);
        let c = corners[2].xy / w_at(z.z);
        return pixels_within(view, min(min(a, b), c), max(max(a, b), c));
    }
    var range = vec4f(FAR_RAY, FAR_RAY, -FAR_RAY, -FAR_RAY);
    range = along_edge(range, corners[0], corners[1], corners[2]);
    range = along_edge(range, corners[1], corners[2], corners[0]);
    range = along_edge(range, corners[2], corners[0], corners[1]);
    return pixels_within(view, range.xy, range.zw);
}

// Widens a range of rays by a corner, and by its edges that run through the camera's plane.
fn along_edge(range: vec4f, corner: vec3f, b: vec3f, c: vec3f) -> vec4f {
    if corner.z <= 0.0 {
        return range;
    }
    let ray = clamp(corner.xy / corner.z, vec2f(-FAR_RAY), vec2f(FAR_RAY));
    let ends = escape(corner, b) | escape(corner, c);
    let widened = vec4f(min(range.xy, ray), max(range.zw, ray));
    return select(widened, vec4f(-FAR_RAY, -FAR_RAY, FAR_RAY, FAR_RAY), ends);
}

// Towards which of -x, -y, +x and +y an edge's rays grow without bound.
fn escape(front: vec3f, other: vec3f) -> vec4<bool> {
    let a = other.xy * front.z;
    let b = front.xy * other.z;
    return vec4<bool>(a <= b, a >= b) & vec4<bool>(other.z <= 0.0);
}

fn covers(triangle: Triangle, pixel: vec2i) -> bool {
    let ray = ray_at(triangle.view, pixel);
    var steps = mat2x2f();
    if POINTS {
        steps = ray_steps(triangle.view, pixel);
    }
    return is_ray(ray) && is_crossed(triangle.flags, triangle.corners, triangle.radius, ray, steps);
}

// For a pixel that the triangle covers.
fn draw_pixel(triangle: Triangle, pixel: vec2i) {
    let ray = ray_at(triangle.view, pixel);
    let key = key_at(triangle, ray);
    if key == 0u || (FADING && triangle.fade <= dither(pixel)) {
        return;
    }
#if PEELS
    let bounds = layer_bounds[pixel_index(triangle.view, vec2u(pixel))];
    if depth_of(key) <= bounds.x || depth_of(key) > bounds.y {
        return;
    }
#endif
    if SECTION && is_cut_away(section_in(triangle.view), ray, depth_of(key)) {
        return;
    }
    if MASKS && triangle.mask.level_count != 0u {
        if !is_kept(triangle, ray, ray_steps(triangle.view, pixel)) {
            return;
        }
    }
    write_pixel(pixel_index(triangle.view, vec2u(pixel)), key, triangle.id);
}

fn next_in(rect: Rect, pixel: vec2i) -> vec2i {
    return select(vec2i(pixel.x + 1, pixel.y), vec2i(rect.low.x, pixel.y + 1), pixel.x == rect.high.x);
}

// For 1 to SMALL_PIXELS pixels. Testing comes first and drawing after, so that threads in step
// mostly do the same of the two.
fn draw_rect(triangle: Triangle, rect: Rect) {
    var covered = 0u;
    var bit = 1u;
    for (var pixel = rect.low; pixel.y <= rect.high.y; pixel = next_in(rect, pixel)) {
        covered |= select(0u, bit, covers(triangle, pixel));
        bit <<= 1u;
    }
    let width = rect.high.x - rect.low.x + 1;
    for (; covered != 0u; covered &= covered - 1u) {
        let index = i32(firstTrailingBit(covered));
        let row = i32((f32(index) + 0.5) / f32(width));
        draw_pixel(triangle, rect.low + vec2i(index - row * width, row));
    }
}

// Which item of a list a thread works on, if so many threads share each.
fn item_number(group: vec3u, thread: u32, sharing: u32) -> u32 {
    let per_group = RASTER_THREADS / sharing;
    return group_number(group) * per_group + select(0u, thread / sharing, per_group > 1u);
}

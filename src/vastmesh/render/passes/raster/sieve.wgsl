// Leaving out the triangles that fall between pixel centres, as most do in a piece a few pixels wide.
// Its threads project each vertex once, where drawing would do it for every corner.

#include geometry
#include rays

const SIEVE_VERTICES = 128u;
const SIEVE_STEPS = 0.5 / RAY_SLACK;
const SIEVE_PIXELS = 5.0; // across a piece, beyond which too few are left out

// For each vertex, its place along x and y in half pixels: odd between centres, and even on one.
// Each is kept in 16 bits, since the piece is far narrower than that.
var<workgroup> vertex_places: array<u32, RASTER_THREADS / PIECE_THREADS * SIEVE_VERTICES>;

fn is_sieved(piece: Piece) -> bool {
    let corner = apply(piece.rays_from_shape, vec3f(piece.low) * piece.steps_per_unit);
    let width = piece.diagonal * draws[piece.draw].scale * views[piece.view].focal;
    let has_room = piece.vertex_count != 0u && piece.vertex_count <= SIEVE_VERTICES;
    return has_room && piece.triangle_count > PIECE_THREADS && width < SIEVE_PIXELS * w_at(corner.z);
}

fn place_of(piece: Piece, vertex: u32) -> u32 {
    let point = apply(piece.rays_from_shape, position_of(piece, vertex));
    // A step is twice RAY_SLACK, and the first of each pixel lies around its centre.
    let shift = 0.5 - SIEVE_STEPS * views[piece.view].first_ray;
    let steps = vec2u(vec2i(floor(point.xy * (SIEVE_STEPS / w_at(point.z)) + shift)));
    let pixels = steps / u32(SIEVE_STEPS);
    let halves = 2u * pixels + min(steps % u32(SIEVE_STEPS), vec2u(1u));
    return select(0u, (halves.x & 0xffffu) | (halves.y << 16u), point.z > 0.0);
}

// Returns a bit for each of a thread's turns that it can skip. The whole workgroup must call it.
fn sieve(piece: Piece, thread: u32) -> u32 {
    let lane = thread % PIECE_THREADS;
    let first = thread / PIECE_THREADS * SIEVE_VERTICES;
    let is_worth_it = is_sieved(piece);
    if is_worth_it {
        for (var vertex = lane; vertex < piece.vertex_count; vertex += PIECE_THREADS) {
            vertex_places[first + vertex] = place_of(piece, vertex);
        }
    }
    workgroupBarrier();
    var skipped = 0u;
    if is_worth_it {
        for (var turn = 0u; turn < MAX_CLUSTER_TRIANGLES / PIECE_THREADS; turn++) {
            let t = min(lane + turn * PIECE_THREADS, piece.triangle_count - 1u);
            let v = first + corners_of(piece, t).vertices % SIEVE_VERTICES;
            let a = vertex_places[v.x];
            let spread = (a ^ vertex_places[v.y]) | (a ^ vertex_places[v.z]) | (~a & 0x10001u);
            skipped |= u32((spread & 0xffffu) == 0u || spread <= 0xffffu) << turn;
        }
    }
    return skipped;
}

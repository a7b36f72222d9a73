// Finding and reading a packed page's streams, and running sums over a workgroup.

// The count of jobs, the jobs, and then the pages' bytes.
var<storage, read> packed: array<u32>;
var<storage, read_write> pool: array<u32>;
// Each page's numbers, and for a cluster page what is derived from them.
var<storage, read_write> numbers: array<i32>;

struct Job {
    first_word: u32, // in the pool
    scratch: u32, // in `numbers`
}

var<private> job: Job;
var<workgroup> totals: array<vec3i, THREADS>;

fn byte_at(at: u32) -> u32 {
    return extractBits(packed[at / 4u], 8u * (at % 4u), 8u);
}

fn signed_at(at: u32) -> i32 {
    return extractBits(bitcast<i32>(packed[at / 4u]), 8u * (at % 4u), 8u);
}

fn pair_at(at: u32) -> u32 {
    return byte_at(at) | (byte_at(at + 1u) << 8u);
}

fn word_at(at: u32) -> u32 {
    return pair_at(at) | (pair_at(at + 2u) << 16u);
}

fn number_at(at: u32) -> u32 {
    return bitcast<u32>(numbers[at]);
}

fn put(word: u32, value: u32) {
    pool[job.first_word + word % PAGE_WORDS] = value;
}

fn from_zigzag(number: u32) -> i32 {
    return bitcast<i32>(number >> 1u) ^ -bitcast<i32>(number & 1u);
}

// The start and the end of the run of `count` items that a thread takes.
fn share_of(count: u32, thread: u32) -> vec2u {
    return vec2u(thread, thread + 1u) * count / THREADS;
}

// The sum of the values of all lower threads. Every thread must call it.
fn sum_before(value: vec3i, thread: u32) -> vec3i {
    totals[thread] = value;
    workgroupBarrier();
    var sum = vec3i(0);
    for (var i = 0u; i < thread; i++) {
        sum += totals[i];
    }
    workgroupBarrier();
    return sum;
}

// Turns `count` signed bytes, and the four planes of escaped numbers after them, into `numbers`.
fn expand_numbers(bytes: u32, count: u32, escaped_count: u32, thread: u32) {
    let own = share_of(count, thread);
    var escapes = 0;
    for (var i = own.x; i < own.y; i++) {
        escapes += i32(byte_at(bytes + i) == ESCAPE_BYTE);
    }
    var at = bytes + count + u32(sum_before(vec3i(escapes), thread).x);
    for (var i = own.x; i < own.y; i++) {
        var number = signed_at(bytes + i);
        if byte_at(bytes + i) == ESCAPE_BYTE {
            let low = byte_at(at) | (byte_at(at + escaped_count) << 8u);
            let high = byte_at(at + 2u * escaped_count) | (byte_at(at + 3u * escaped_count) << 8u);
            number = from_zigzag(low | (high << 16u));
            at++;
        }
        numbers[job.scratch + i] = number;
    }
    storageBarrier();
}

// Turns steps into their running sums.
fn sum_numbers(first: u32, count: u32, thread: u32) {
    let own = first + share_of(count, thread);
    var total = 0;
    for (var i = own.x; i < own.y; i++) {
        total += numbers[i];
    }
    var sum = sum_before(vec3i(total), thread).x;
    for (var i = own.x; i < own.y; i++) {
        sum += numbers[i];
        numbers[i] = sum;
    }
    storageBarrier();
}

struct Clusters {
    cluster_count: u32,
    triangle_count: u32,
    point_count: u32,
    distinct_count: u32,
    vertex_count: u32,
    escaped_count: u32,
    depths: vec3u,
    // Where its streams start, in bytes.
    indices: u32,
    addends: u32,
    novelty: u32,
    digits: u32,
    nibbles: u32,
    numbers: u32,
    // Where its columns start in `numbers`.
    points: u32, // the steps a, b and c; later x, y and z
    backs: u32,
    normals: u32,
    repeats: u32,
    uvs: u32,
    colors: u32,
    // And after those, what is derived.
    point_normals: u32,
    distinct_points: u32,
    vertex_distincts: u32,
    // Where its arrays start in the page.
    first_triangle: u32,
    first_wide: u32,
    first_narrow: u32,
    first_uv: u32,
    first_color: u32,
}

fn depths_of(flags: u32) -> vec3u {
    let shifts = GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * vec3u(0u, 1u, 2u);
    return extractBits(vec3u(flags) >> shifts, 0u, GRID_DEPTH_BITS);
}

// Reads a `ClusterHead`.
fn clusters_at(content: u32) -> Clusters {
    var page: Clusters;
    page.cluster_count = pair_at(content);
    page.triangle_count = pair_at(content + 2u);
    page.point_count = pair_at(content + 6u);
    page.distinct_count = pair_at(content + 8u);
    page.vertex_count = pair_at(content + 10u);
    let wide_count = pair_at(content + 12u);
    let uv_count = pair_at(content + 14u);
    let color_count = pair_at(content + 16u);
    page.depths = depths_of(pair_at(content + 18u));
    page.escaped_count = word_at(content + 20u);

    page.indices = content + CLUSTER_HEAD_BYTES;
    page.addends = page.indices + word_at(content + 24u);
    page.novelty = page.addends + pair_at(content + 4u);
    page.digits = page.novelty + (page.distinct_count + page.vertex_count + 7u) / 8u;
    page.nibbles = page.digits + word_at(content + 28u);
    page.numbers = page.nibbles + page.point_count;

    page.points = job.scratch + 6u * page.cluster_count;
    page.backs = page.points + 3u * page.point_count;
    page.normals = page.backs + page.distinct_count - page.point_count;
    page.repeats = page.normals + 2u * page.distinct_count;
    page.uvs = page.repeats + page.vertex_count - page.distinct_count;
    page.colors = page.uvs + select(0u, 2u * page.distinct_count, uv_count > 0u);
    page.point_normals = page.colors + select(0u, 4u * page.distinct_count, color_count > 0u);
    page.distinct_points = page.point_normals + page.point_count;
    page.vertex_distincts = page.distinct_points + page.distinct_count;

    page.first_triangle = CLUSTER_WORDS * page.cluster_count;
    page.first_wide = (page.first_triangle + page.triangle_count + 3u) & ~3u;
    page.first_narrow = page.first_wide + 4u * wide_count;
    page.first_uv = page.first_narrow + 2u * (page.vertex_count - wide_count);
    page.first_color = page.first_uv + 2u * uv_count;
    return page;
}

struct Cluster {
    triangle_count: u32,
    vertex_count: u32,
    flags: u32,
    material: u32,
    index_bytes: u32,
    last_free: u32,
    depths: vec3u, // beyond the page's
    digit_count: u32, // of each vertex
}

fn cluster_of(page: Clusters, number: u32) -> Cluster {
    let at = job.scratch + number;
    let column = page.cluster_count;
    var cluster: Cluster;
    cluster.triangle_count = number_at(at) % MAX_CLUSTER_TRIANGLES + 1u;
    cluster.vertex_count = number_at(at + column) % 256u + 1u;
    cluster.flags = number_at(at + 2u * column);
    cluster.material = number_at(at + 3u * column);
    cluster.index_bytes = number_at(at + 4u * column);
    cluster.last_free = number_at(at + 5u * column);
    cluster.depths = max(depths_of(cluster.flags), page.depths) - page.depths;
    cluster.digit_count = max(max(cluster.depths.x, cluster.depths.y), cluster.depths.z);
    return cluster;
}

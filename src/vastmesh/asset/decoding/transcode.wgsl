// Finishes decoding the pages that `packed.py` began, into their slots of the pool. The streams are
// described in docs/vmesh-format.md. Each page has one workgroup. Whatever a page holds, it writes
// only to its own slot and its own scratch words.

#include transcode_points
#include transcode_streams
#include transcode_triangles
#include transcode_vertices

fn decode_faces(content: u32, thread: u32) {
    let record_words = CLUSTER_WORDS * pair_at(content);
    let count = pair_at(content + 2u);
    let turns = content + FACE_HEAD_BYTES;
    expand_numbers(turns + 4u * TURN_WORDS * pair_at(content), count, pair_at(content + 4u), thread);
    sum_numbers(job.scratch, count, thread);
    for (var i = thread; i < record_words; i += THREADS) {
        let word = i % CLUSTER_WORDS;
        let stored = word_at(turns + 4u * (i / CLUSTER_WORDS * TURN_WORDS + word));
        put(i, select(0u, stored, word < TURN_WORDS));
    }
    for (var i = thread; i < count; i += THREADS) {
        put(record_words + i, number_at(job.scratch + i));
    }
}

// Counts that add up from cluster to cluster.
struct Totals {
    arrays: vec3u, // triangles, vertices, and bytes of the indices' data
    attributes: vec3u, // vertices that are wide, have uvs and have colours
    digits: u32,
}

fn plus_cluster(totals: Totals, cluster: Cluster) -> Totals {
    let has = (vec3u(cluster.flags) & vec3u(FLAG_WIDE, FLAG_UVS, FLAG_COLORS)) != vec3u(0u);
    return Totals(
        totals.arrays + vec3u(cluster.triangle_count, cluster.vertex_count, cluster.index_bytes),
        totals.attributes + cluster.vertex_count * vec3u(has),
        totals.digits + cluster.vertex_count * cluster.digit_count,
    );
}

fn write_cluster(page: Clusters, number: u32, cluster: Cluster, before: Totals) {
    let first_vertex = before.arrays.y;
    let triangle_word = page.first_triangle + before.arrays.x;
    let uv_word = page.first_uv + 2u * before.attributes.y;
    let color_word = page.first_color + before.attributes.z;
    var vertex_word = page.first_narrow + 2u * (first_vertex - before.attributes.x);
    if (cluster.flags & FLAG_WIDE) != 0u {
        vertex_word = page.first_wide + 4u * before.attributes.x;
    }
    decode_triangles(page, cluster, before.arrays.x, before.arrays.z);
    let words = vec3u(vertex_word, uv_word, color_word);
    let box = write_vertices(page, cluster, first_vertex, page.digits + before.digits, words);

    let record = number * CLUSTER_WORDS;
    for (var axis = 0u; axis < 3u; axis++) {
        put(record + axis, bitcast<u32>(box.low[axis]));
        put(record + 3u + axis, bitcast<u32>(box.high[axis]));
    }
    let has = (vec2u(cluster.flags) & vec2u(FLAG_COLORS, FLAG_UVS)) != vec2u(0u);
    let attribute_words = vec2u(color_word, uv_word) * vec2u(has);
    let counts = cluster.triangle_count | ((cluster.vertex_count - 1u) << 8u);
    put(record + 6u, cluster.material);
    put(record + 7u, counts | (cluster.flags << 16u));
    put(record + 8u, triangle_word | (vertex_word << 16u));
    put(record + 9u, attribute_words.x | (attribute_words.y << 16u));
}

// The workgroup decodes the points together, and then each thread writes its share of clusters.
fn decode_clusters(content: u32, thread: u32) {
    let page = clusters_at(content);
    expand_numbers(page.numbers, page.point_normals - job.scratch, page.escaped_count, thread);
    sum_numbers(page.normals, page.point_normals - page.normals, thread);
    number_vertices(page, thread);
    sum_points(page, thread);

    let own = share_of(page.cluster_count, thread);
    var totals: Totals;
    for (var i = own.x; i < own.y; i++) {
        totals = plus_cluster(totals, cluster_of(page, i));
    }
    totals.arrays = vec3u(sum_before(vec3i(totals.arrays), thread));
    totals.attributes = vec3u(sum_before(vec3i(totals.attributes), thread));
    totals.digits = u32(sum_before(vec3i(i32(totals.digits)), thread).x);
    for (var i = own.x; i < own.y; i++) {
        let cluster = cluster_of(page, i);
        write_cluster(page, i, cluster, totals);
        totals = plus_cluster(totals, cluster);
    }
    let padding = page.first_triangle + page.triangle_count + thread;
    if padding < page.first_wide {
        put(padding, 0u);
    }
}

@compute @workgroup_size(THREADS)
fn transcode(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if group.x >= packed[0] {
        return;
    }
    let at = 1u + group.x * JOB_WORDS;
    let kind = packed[at];
    let content = packed[at + 1u];
    job = Job(packed[at + 2u], packed[at + 3u]);
    if kind == KIND_FACES {
        decode_faces(content, thread);
    } else if kind == KIND_POINTS {
        decode_points(content, thread);
    } else if kind == KIND_POINT_INDICES {
        decode_point_indices(content, thread);
    } else {
        decode_clusters(content, thread);
    }
}

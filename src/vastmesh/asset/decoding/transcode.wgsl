// Finishes decoding the pages that `packed.py` began, into their slots of the pool. The streams are
// described in docs/vmesh-format.md. Each page has two workgroups: one for its triangles, and one
// for the rest. Whatever a page holds, it writes only to its own slot and its own scratch words.

#include transcode_points
#include transcode_streams
#include transcode_triangles
#include transcode_vertices

fn decode_faces(content: u32, thread: u32) {
    let first_word = pair_at(content);
    let count = pair_at(content + 2u);
    for (var i = thread; i < first_word; i += THREADS) {
        pool[job.first_word + i] = 0u;
    }
    let own = share_of(count, thread);
    var total = 0;
    for (var i = own.x; i < own.y; i++) {
        total += face_step(content + 4u + i, count);
    }
    var face = sum_before(vec3i(total), thread).x;
    for (var i = own.x; i < own.y; i++) {
        face += face_step(content + 4u + i, count);
        pool[job.first_word + first_word + i] = bitcast<u32>(face);
    }
}

fn face_step(at: u32, row: u32) -> i32 {
    let low = byte_at(at) | (byte_at(at + row) << 8u);
    return from_zigzag(low | (byte_at(at + 2u * row) << 16u) | (byte_at(at + 3u * row) << 24u));
}

// The host has decoded the records, wide vertices, uvs and colours, and put them end to end.
fn copy_rows(page: Clusters, thread: u32) {
    let wides_end = page.first_triangle + page.first_narrow - page.first_wide;
    for (var i = thread; i < job.row_words; i += THREADS) {
        var word = i;
        if i >= wides_end {
            word = i - wides_end + page.first_narrow + 2u * page.vertex_count;
        } else if i >= page.first_triangle {
            word = i - page.first_triangle + page.first_wide;
        }
        pool[job.first_word + word] = packed[job.rows + i];
    }
    let padding = page.first_triangle + page.triangle_count + thread;
    if padding < page.first_wide {
        pool[job.first_word + padding] = 0u;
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
    job = Job(packed[at + 2u], packed[at + 3u], packed[at + 4u], packed[at + 5u]);
    if kind == KIND_FACES {
        if group.y == 0u {
            decode_faces(content, thread);
        }
        return;
    }
    if kind == KIND_POINTS || kind == KIND_POINT_INDICES {
        if group.y == 0u && kind == KIND_POINTS {
            decode_points(content, thread);
        } else if group.y == 0u {
            decode_point_indices(content, thread);
        }
        return;
    }
    let page = clusters_at(content);
    if group.y == 0u {
        copy_rows(page, thread);
        decode_vertices(page, thread);
    } else if thread == 0u {
        decode_triangles(page);
    }
}

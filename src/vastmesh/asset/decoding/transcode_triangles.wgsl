// meshoptimizer's index codec, version 1, as glTF's EXT_meshopt_compression specifies it. Each
// triangle depends on those before it in its cluster, so one thread decodes a cluster. Vertices
// count from the cluster's first, and only their lowest bytes are kept.

// Rings of the last 16 of each.
var<private> recent_edges: array<vec2u, 16>;
var<private> recent_vertices: array<u32, 16>;

var<private> edge_count: u32;
var<private> pushed_count: u32;
var<private> next_vertex: u32;
var<private> last_free: u32;
var<private> cursor: u32;

fn push_edge(a: u32, b: u32) {
    recent_edges[edge_count % 16u] = vec2u(a, b);
    edge_count++;
}

fn push_vertex(vertex: u32, is_pushed: bool) {
    if is_pushed {
        recent_vertices[pushed_count % 16u] = vertex;
        pushed_count++;
    }
}

fn take_byte() -> u32 {
    cursor++;
    return byte_at(cursor - 1u);
}

// A step from the last vertex that was given so, in groups of 7 bits.
fn take_free_vertex() -> u32 {
    var number = 0u;
    for (var shift = 0u; shift < 35u; shift += 7u) {
        let group = take_byte();
        number |= (group & 127u) << shift;
        if group < 128u {
            break;
        }
    }
    last_free += bitcast<u32>(from_zigzag(number));
    return last_free;
}

// Code 0 is the next new vertex, 15 a free one, and any other the recent one `age` pushes ago.
fn take_vertex(code: u32, age: u32) -> u32 {
    if code == 15u {
        return take_free_vertex();
    }
    let vertex = select(recent_vertices[(pushed_count - age) % 16u], next_vertex, code == 0u);
    next_vertex += u32(code == 0u);
    return vertex;
}

fn triangle_on_edge(code: u32) -> vec3u {
    let edge = recent_edges[(edge_count - 1u - code / 16u) % 16u];
    let third = code % 16u;
    var vertex: u32;
    if third == 13u || third == 14u {
        last_free += 2u * third - 27u;
        vertex = last_free;
    } else {
        vertex = take_vertex(third, third + 1u);
    }
    push_vertex(vertex, third == 0u || third >= 13u);
    return vec3u(edge, vertex);
}

fn lone_triangle(code: u32, table: u32) -> vec3u {
    var others = byte_at(table + code % 16u);
    if code >= 0xfeu {
        others = take_byte();
        next_vertex *= u32(others != 0u);
    }
    let codes = vec3u(select(0u, 15u, code == 0xffu), others / 16u, others % 16u);
    let a = take_vertex(codes.x, 0u);
    let b = take_vertex(codes.y, codes.y);
    let c = take_vertex(codes.z, codes.z);
    push_vertex(a, true);
    push_vertex(b, codes.y % 15u == 0u);
    push_vertex(c, codes.z % 15u == 0u);
    push_edge(b, a);
    return vec3u(a, b, c);
}

fn decode_triangles(page: Clusters, cluster: Cluster, first: u32, data_before: u32) {
    let codes = page.indices + 1u;
    let has_addends = page.novelty > page.addends;
    cursor = codes + page.triangle_count + data_before;
    next_vertex = 0u;
    last_free = cluster.last_free;
    var following = byte_at(codes + first);
    for (var i = first; i < first + cluster.triangle_count; i++) {
        let code = following;
        following = byte_at(codes + i + 1u); // Its load then overlaps this triangle's work.
        var corners: vec3u;
        if code < 0xf0u {
            corners = triangle_on_edge(code);
        } else {
            corners = lone_triangle(code, page.addends - 16u);
        }
        push_edge(corners.z, corners.y);
        push_edge(corners.x, corners.z);
        var word = (corners.x & 255u) | ((corners.y & 255u) << 8u) | ((corners.z & 255u) << 16u);
        if has_addends {
            word |= byte_at(page.addends + i) << 24u;
        }
        put(page.first_triangle + i, word);
    }
}

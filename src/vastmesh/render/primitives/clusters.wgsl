// Clusters of triangles in pages, of assets and terrain. `CLUSTER` describes them.

#part draw

const clusters_are_baked = true;

fn clusters_draw(draw: Draw, shape: Shape, world_from_shape: mat3x3f) -> Draw {
    return draw;
}

#part selection

#include groups

fn clusters_start(index: u32, draw: Draw, shape: Shape, gauge: Gauge) {
    start_in_groups(index, draw, shape, gauge);
}

fn clusters_visit(item: vec2u) {
    visit_node(item);
}

fn clusters_seen_count(item: vec2u) -> u32 {
    let cluster = load_Cluster(item.y);
    let low = vec3f(cluster.low) * steps_per_unit(cluster);
    let high = vec3f(cluster.high) * steps_per_unit(cluster);
    return select(0u, cluster.triangle_count, is_cluster_seen(item, low, high));
}

#part fetch

fn clusters_piece(given: Piece, word: u32) -> Piece {
    var piece = given;
    let cluster = load_Cluster(word);
    let page = word - word % PAGE_WORDS;
    piece.flags = cluster.flags & (VERTEX_WIDE | VERTEX_COLORS | VERTEX_UVS | VERTEX_PLANAR_UVS);
    piece.triangle_count = min(cluster.triangle_count, MAX_CLUSTER_TRIANGLES);
    piece.triangle_word = page + cluster.triangle_word;
    piece.vertex_word = page + cluster.vertex_word;
    piece.color_word = page + cluster.color_word;
    piece.uv_word = page + cluster.uv_word;
    piece.low = cluster.low;
    piece.steps_per_unit = steps_per_unit(cluster);
    piece.material = cluster.material;
    piece.vertex_count = cluster.last_vertex + 1u;
    piece.diagonal = length((vec3f(cluster.high) - vec3f(cluster.low)) * piece.steps_per_unit);
    return piece;
}

fn clusters_label(piece: Piece) -> u32 {
    return hash3(bitcast<vec3u>(piece.low)) + piece.triangle_word % PAGE_WORDS;
}

fn clusters_corners(piece: Piece, triangle: u32) -> Corners {
    let bytes = unpack4xU8(pages(piece.triangle_word + triangle));
    return Corners(bytes.xyz, piece.material + bytes.w);
}

fn clusters_position(piece: Piece, vertex: u32) -> vec3f {
    let is_wide = (piece.flags & VERTEX_WIDE) != 0u;
    let words = page_words(piece.vertex_word + vertex * select(2u, 4u, is_wide), is_wide);
    let z = (words.x >> (2u * NARROW_BITS)) | (words.y << (32u - 2u * NARROW_BITS));
    let offset = vec3u(words.x, words.x >> NARROW_BITS, z) & vec3u((1u << NARROW_BITS) - 1u);
    let steps = select(piece.low + vec3i(offset), bitcast<vec3i>(words), is_wide);
    return vec3f(steps) * piece.steps_per_unit;
}

fn clusters_normal_bits(piece: Piece, vertex: u32) -> u32 {
    let is_wide = (piece.flags & VERTEX_WIDE) != 0u;
    let last = pages(piece.vertex_word + (vertex + 1u) * select(2u, 4u, is_wide) - 1u);
    return last >> select(32u - 2u * NORMAL_BITS, 0u, is_wide);
}

fn clusters_attribute(piece: Piece, first: u32, vertex: u32, words: u32) -> u32 {
    return pages(first + vertex * words);
}

#part source

fn clusters_face(seen: Seen) -> u32 {
    return face_word(seen, seen.piece.triangle_word + seen.triangle, NONE);
}

fn clusters_first_corner(seen: Seen) -> u32 {
    let word = face_word(seen, seen.item.y + seen.triangle / TRIANGLES_PER_TURN_WORD, 0u);
    let turn = (word >> (2u * (seen.triangle % TRIANGLES_PER_TURN_WORD))) & 3u;
    let v = corners_of(seen.piece, seen.triangle).vertices;
    let lowest = u32(v.y < v.x && v.y <= v.z) + 2u * u32(v.z < v.y && v.z <= v.x);
    return select(NONE, (lowest + turn - 1u) % 3u, turn != 0u);
}

fn clusters_page(seen: Seen) -> u32 {
    return slot_pages[seen.item.y / PAGE_WORDS].x;
}

#part rays

fn clusters_is_reached(shape: Shape) -> bool {
    return true; // Its pages are asked for at their portals.
}

fn clusters_leaf(walk: Walk, at: u32) -> Leaf {
    return leaf_in_group(walk, at);
}

fn clusters_item(first: u32, skipped: u32) -> vec2u {
    return vec2u(first, first % PAGE_WORDS);
}

// A workgroup builds one tree in a tree page: over a group's triangles, or a foliage cell's plants.
//
// Each cluster's triangles are first sorted into leaves of four. A leaf is then (its triangles, a
// byte each; its cluster's word in the page, and that cluster's number << 16), or (its plant, 0).
// The nodes come first, from the root down, and the leaves after them.

#split pages: u32 writable

#include boxes

#record Build in job_word

const BUILD_THREADS = 64u;
const ITEM_BITS = 11u;
const MOST_ITEMS = 1u << ITEM_BITS;
const CLUSTER_LEAVES = MAX_CLUSTER_TRIANGLES / LEAF_TRIANGLES;
const SAMPLES = 32u;

var<workgroup> points: array<u32, MOST_ITEMS>; // ten bits for each axis; NONE for no item
var<workgroup> keys: array<u32, MOST_ITEMS>; // the items in order, each below its coordinate
var<workgroup> axes: array<u32, MOST_ITEMS / 8u>;
var<workgroup> leaf_triangles: array<u32, MOST_ITEMS>;

var<private> job: Build;
var<private> thread: u32;

fn packed_point(point: vec3f, low: vec3f, side: f32) -> u32 {
    let cells = vec3u(saturate((point - low) / max(side, 1e-20)) * 1023.0);
    return cells.x | (cells.y << 10u) | (cells.z << 20u);
}

fn item_at(place: u32) -> u32 {
    return keys[place] % MOST_ITEMS;
}

fn longest_axis(first: u32, size: u32) -> u32 {
    var low = vec3u(1023u);
    var high = vec3u(0u);
    for (var i = 0u; i < size; i += max(size / SAMPLES, 1u)) {
        let point = points[item_at(first + i)];
        if point != NONE {
            let cells = (vec3u(point) >> vec3u(0u, 10u, 20u)) & vec3u(1023u);
            low = min(low, cells);
            high = max(high, cells);
        }
    }
    let span = high - low;
    return select(select(2u, 1u, span.y >= span.z), 0u, span.x >= max(span.y, span.z));
}

// A bitonic sort of each run of `size` keys.
fn sort_runs(count: u32, size: u32) {
    for (var merged = 2u; merged <= size; merged *= 2u) {
        for (var stride = merged / 2u; stride > 0u; stride /= 2u) {
            let flip = select(stride, merged - 1u, 2u * stride == merged);
            for (var pair = thread; pair < count / 2u; pair += BUILD_THREADS) {
                let first = pair + (pair & ~(stride - 1u));
                let a = keys[first];
                let b = keys[first ^ flip];
                keys[first] = min(a, b);
                keys[first ^ flip] = max(a, b);
            }
            workgroupBarrier();
        }
    }
}

// Orders the items of each run of `first_size` by median splits, with absent ones last.
fn split_items(count: u32, first_size: u32) {
    for (var i = thread; i < count; i += BUILD_THREADS) {
        keys[i] = i;
    }
    workgroupBarrier();
    for (var size = first_size; size >= 8u; size /= 2u) {
        for (var run = thread; run < count / size; run += BUILD_THREADS) {
            axes[run] = longest_axis(run * size, size);
        }
        workgroupBarrier();
        for (var i = thread; i < count; i += BUILD_THREADS) {
            let point = points[item_at(i)];
            let coordinate = (point >> (10u * axes[i >> firstLeadingBit(size)])) & 1023u;
            keys[i] = (select(coordinate, 1024u, point == NONE) << ITEM_BITS) | item_at(i);
        }
        workgroupBarrier();
        sort_runs(count, size);
    }
}

fn cluster_word(cluster: u32) -> u32 {
    return first_word_of(page_table[job.page]) + job.cluster_word + cluster * Cluster_WORDS;
}

// Fills `leaf_triangles` for `count` clusters. A short leaf repeats its first triangle.
fn gather_triangles(first_cluster: u32, count: u32) {
    for (var i = thread; i < count * MAX_CLUSTER_TRIANGLES; i += BUILD_THREADS) {
        let word = cluster_word(first_cluster + i / MAX_CLUSTER_TRIANGLES);
        let piece = piece_of(vec2u(0u, word));
        let triangle = i % MAX_CLUSTER_TRIANGLES;
        points[i] = NONE;
        if triangle < piece.triangle_count {
            let p = positions_of(piece, corners_of(piece, triangle).vertices);
            let middle = 0.5 * (min(min(p[0], p[1]), p[2]) + max(max(p[0], p[1]), p[2]));
            let size = vec3f(load_Cluster(word).high - piece.low) * piece.steps_per_unit;
            let low = vec3f(piece.low) * piece.steps_per_unit;
            points[i] = packed_point(middle, low, largest(size));
        }
    }
    split_items(count * MAX_CLUSTER_TRIANGLES, MAX_CLUSTER_TRIANGLES);
    for (var leaf = thread; leaf < count * CLUSTER_LEAVES; leaf += BUILD_THREADS) {
        let first = item_at(LEAF_TRIANGLES * leaf);
        var bytes = 0u;
        for (var i = 0u; i < LEAF_TRIANGLES; i++) {
            let item = item_at(LEAF_TRIANGLES * leaf + i);
            let triangle = select(item, first, points[item] == NONE) % MAX_CLUSTER_TRIANGLES;
            bytes |= triangle << (8u * i);
        }
        let place = first_cluster * CLUSTER_LEAVES + leaf;
        leaf_triangles[place] = select(bytes, NONE, points[first] == NONE);
    }
    workgroupBarrier();
}

fn is_cell() -> bool {
    return FOLIAGE && job.cell != NONE;
}

fn leaf_of(item: u32) -> vec2u {
    if is_cell() {
        return vec2u(item, 0u);
    }
    let cluster = item / CLUSTER_LEAVES;
    return vec2u(leaf_triangles[item], (cluster_word(cluster) % PAGE_WORDS) | (cluster << 16u));
}

fn leaf_extent(item: u32) -> Extent {
    if is_cell() {
        return instance_extent(block_in(job.batch, job.cell), item, job.model_root);
    }
    let piece = piece_of(vec2u(0u, cluster_word(item / CLUSTER_LEAVES)));
    return triangles_extent(piece, unpack4xU8(leaf_triangles[item]));
}

fn leaf_point(item: u32) -> u32 {
#if FOLIAGE
    if is_cell() {
        if item >= job.leaf_count {
            return NONE;
        }
        let plant = plant_at(block_in(job.batch, job.cell), item);
        return select(packed_point(plant.position, job.low, job.side), NONE, plant.scale < 0.0);
    }
#endif
    if item >= job.cluster_count * CLUSTER_LEAVES || leaf_triangles[item] == NONE {
        return NONE;
    }
    let extent = leaf_extent(item);
    return packed_point(extent.anchor + extent.center, job.low, job.side);
}

fn node_word(node: u32) -> u32 {
    return first_word_of(page_table[job.tree_page]) + node * 4u * NODE_QUADS;
}

fn store_node(index: u32, node: TreeNode) {
    let word = node_word(index);
    for (var i = 0u; i < 4u; i++) {
        store_pages(word + i, node.head[i]);
        store_pages(word + 4u + i, node.x[i]);
        store_pages(word + 8u + i, node.y[i]);
        store_pages(word + 12u + i, node.z[i]);
    }
}

// Child `index` of the level whose first node is `first`, or of the leaves that start there.
fn child_extent(first: u32, index: u32, is_leaf: bool) -> Extent {
    if !is_leaf {
        return extent_around(paged_node(node_word(first + index) / 4u));
    }
    let item = item_at(index);
    if points[item] == NONE {
        return NO_EXTENT;
    }
    let leaf = leaf_of(item);
    store_pages(node_word(first) + 2u * index, leaf.x);
    store_pages(node_word(first) + 2u * index + 1u, leaf.y);
    return leaf_extent(item);
}

@compute @workgroup_size(BUILD_THREADS)
fn build(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    job = load_Build(group.x * Build_WORDS);
    thread = local;
    if !is_cell() {
        draws[0].flags = load_Shape(load_Part(job.part).shape).flags;
    }
    const AT_ONCE = MOST_ITEMS / MAX_CLUSTER_TRIANGLES;
    for (var first = 0u; first < job.cluster_count; first += AT_ONCE) {
        gather_triangles(first, min(job.cluster_count - first, AT_ONCE));
    }
    let items = max(max(job.cluster_count * CLUSTER_LEAVES, job.leaf_count), 8u);
    let size = 2u << firstLeadingBit(items - 1u);
    for (var i = thread; i < size; i += BUILD_THREADS) {
        points[i] = leaf_point(i);
    }
    split_items(size, size);

    var below = job.first_node + 1u;
    for (var count = job.leaf_count; count > 4u; count = (count + 3u) / 4u) {
        below += (count + 3u) / 4u;
    }
    var below_count = job.leaf_count;
    for (var level = 0u; below > job.first_node; level++) {
        let count = max((below_count + 3u) / 4u, 1u);
        for (var node = thread; node < count; node += BUILD_THREADS) {
            var children = array(NO_EXTENT, NO_EXTENT, NO_EXTENT, NO_EXTENT);
            for (var i = 0u; i < min(below_count - 4u * node, 4u); i++) {
                children[i] = child_extent(below, 4u * node + i, level == 0u);
            }
            let first = select(below, (8u * below) | REF_LEAF, level == 0u);
            let link = (first + 4u * node) | REF_PAGED;
            let made = node_around(children[0], children[1], children[2], children[3], link);
            store_node(below - count + node, made);
        }
        storageBarrier();
        workgroupBarrier();
        below -= count;
        below_count = count;
    }
}

// Vertices, as `vertices.py` describes them. For a running sum, threads add up their shares, learn
// the sum before theirs, and go over their shares again.

// `vertices.PLANES`
var<storage, read> planes: array<i32>;

fn is_new(page: Clusters, bit: u32) -> bool {
    return ((byte_at(page.novelty + bit / 8u) << (bit % 8u)) & 128u) != 0u;
}

fn count_new(page: Clusters, bits: vec2u) -> i32 {
    var count = 0;
    for (var bit = bits.x; bit < bits.y; bit++) {
        count += i32(is_new(page, bit));
    }
    return count;
}

// In steps of `NORMAL_STEP`.
fn normal_of(page: Clusters, distinct: u32) -> u32 {
    let at = page.normals + distinct;
    return number_at(at) + (number_at(at + page.distinct_count) << NORMAL_BITS);
}

// Finds each point's normal, each distinct vertex's point, and each vertex's distinct one.
fn number_vertices(page: Clusters, thread: u32) {
    let distincts = share_of(page.distinct_count, thread);
    let vertices = share_of(page.vertex_count, thread);
    let own = vec3i(count_new(page, distincts), count_new(page, page.distinct_count + vertices), 0);
    let before = vec3u(sum_before(own, thread));
    var point = before.x;
    for (var i = distincts.x; i < distincts.y; i++) {
        if is_new(page, i) && point < page.point_count {
            numbers[page.point_normals + point] = i32(normal_of(page, i));
            numbers[page.distinct_points + i] = i32(point);
            point++;
        } else {
            numbers[page.distinct_points + i] = i32(point) - numbers[page.backs + i - point];
        }
    }
    var distinct = before.y;
    for (var i = vertices.x; i < vertices.y; i++) {
        if is_new(page, page.distinct_count + i) {
            numbers[page.vertex_distincts + i] = i32(distinct);
            distinct++;
        } else {
            numbers[page.vertex_distincts + i] = numbers[page.repeats + i - distinct];
        }
    }
    storageBarrier();
}

fn point_at(page: Clusters, point: u32) -> vec3i {
    let at = page.points + point;
    return vec3i(numbers[at], numbers[at + page.point_count], numbers[at + 2u * page.point_count]);
}

fn step_to(page: Clusters, point: u32) -> vec3i {
    let at = page.point_normals + point;
    let sum = number_at(at) + select(number_at(at - 1u), 0u, point == 0u);
    let row = extractBits(sum, NORMAL_BITS + CELL_SHIFT, CELL_BITS);
    let plane = planes[(row << CELL_BITS) | extractBits(sum, CELL_SHIFT, CELL_BITS)];
    let nibbles = signed_at(page.nibbles + point);
    var steps = point_at(page, point) * vec3i(16, 16, 1);
    steps += vec3i(extractBits(nibbles, 0u, 4u), nibbles >> 4u, 0);
    steps.z += (steps.x * (plane >> 16u) + steps.y * extractBits(plane, 2u, 14u)) >> SLOPE_BITS;
    return select(select(steps, steps.yzx, (plane & 3) == 1), steps.zxy, (plane & 3) == 2);
}

fn sum_points(page: Clusters, thread: u32) {
    let own = share_of(page.point_count, thread);
    var total = vec3i(0);
    for (var i = own.x; i < own.y; i++) {
        total += step_to(page, i);
    }
    var point = sum_before(total, thread);
    for (var i = own.x; i < own.y; i++) {
        point += step_to(page, i);
        numbers[page.points + i] = point.x;
        numbers[page.points + page.point_count + i] = point.y;
        numbers[page.points + 2u * page.point_count + i] = point.z;
    }
    storageBarrier();
}

// At the cluster's grid depths. The vertex's digits start at the byte `digits`.
fn position_of(page: Clusters, cluster: Cluster, distinct: u32, digits: u32) -> vec3i {
    var position = point_at(page, number_at(page.distinct_points + distinct));
    for (var i = 0u; i < cluster.digit_count; i++) {
        let digit = (vec3u(byte_at(digits + i)) >> vec3u(0u, 2u, 4u)) & vec3u(3u);
        position = select(position, 4 * position + vec3i(digit), vec3u(i) < cluster.depths);
    }
    return position;
}

fn color_of(page: Clusters, distinct: u32) -> u32 {
    let at = page.colors + distinct + page.distinct_count * vec4u(0u, 1u, 2u, 3u);
    let green = number_at(at.x);
    let color = vec4u(number_at(at.y) + green, green, number_at(at.z) + green, number_at(at.w));
    return pack4xU8(color);
}

struct Box {
    low: vec3i,
    high: vec3i,
}

// Writes a cluster's vertices, uvs and colours from the three `words` on, and returns its box.
fn write_vertices(page: Clusters, cluster: Cluster, first: u32, digits: u32, words: vec3u) -> Box {
    var box = Box(vec3i(0x7fffffff), vec3i(-0x7fffffff));
    for (var i = 0u; i < cluster.vertex_count; i++) {
        let distinct = number_at(page.vertex_distincts + first + i);
        let position = position_of(page, cluster, distinct, digits + i * cluster.digit_count);
        box = Box(min(box.low, position), max(box.high, position));
    }
    for (var i = 0u; i < cluster.vertex_count; i++) {
        let distinct = number_at(page.vertex_distincts + first + i);
        let position = position_of(page, cluster, distinct, digits + i * cluster.digit_count);
        let normal = NORMAL_STEP * normal_of(page, distinct);
        if (cluster.flags & FLAG_WIDE) != 0u {
            let vertex = vec4u(vec3u(position), normal);
            for (var word = 0u; word < 4u; word++) {
                put(words.x + 4u * i + word, vertex[word]);
            }
        } else {
            let p = vec3u(position - box.low);
            let high = (p.z >> (32u - 2u * NARROW_BITS)) | (normal << (3u * NARROW_BITS - 32u));
            put(words.x + 2u * i, p.x | (p.y << NARROW_BITS) | (p.z << (2u * NARROW_BITS)));
            put(words.x + 2u * i + 1u, high);
        }
        if (cluster.flags & FLAG_UVS) != 0u {
            put(words.y + 2u * i, number_at(page.uvs + distinct));
            put(words.y + 2u * i + 1u, number_at(page.uvs + page.distinct_count + distinct));
        }
        if (cluster.flags & FLAG_COLORS) != 0u {
            put(words.z + i, color_of(page, distinct));
        }
    }
    return box;
}

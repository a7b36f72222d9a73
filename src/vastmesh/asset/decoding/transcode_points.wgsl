// Decodes a page of points or of their indices, as `point_pages.py` does. The host has checked the
// counts, and put the head and the planes of a page of points end to end.

// Where a thread stands in a page's streams.
struct Reached {
    bit: u32,
    color: u32,
    kind: u32,
    turns: u32,
}

// A point's values less those of the page's head, and before they are multiplied by its factors.
struct Sums {
    place: vec3i, // in the order of the head's `axes`
    color: vec3i, // red, green and blue
    intensity: i32,
    kind: u32, // the class
}

var<private> reached: Reached;
var<private> first_plane: u32;
var<private> plane_bytes: u32;
var<private> raw_bits: u32;
var<workgroup> kind_changes: array<u32, THREADS>;

fn plane_byte(plane: u32, at: u32) -> u32 {
    return byte_at(first_plane + (plane - PLANE_CHANGES) * plane_bytes + at);
}

fn raw_width(token: u32) -> u32 {
    return max(token >> TOKEN_BITS, 1u) - 1u;
}

fn next_number(token: u32) -> i32 {
    let width = raw_width(token);
    let bit = 8u * raw_bits + reached.bit;
    let low = packed[bit / 32u] >> (bit % 32u);
    let raw = low | ((packed[bit / 32u + 1u] << 1u) << (31u - bit % 32u));
    reached.bit += width;
    return from_zigzag(((token - (width << TOKEN_BITS)) << width) | (raw & ((1u << width) - 1u)));
}

fn three_words(at: u32) -> vec3i {
    return bitcast<vec3i>(vec3u(word_at(at), word_at(at + 4u), word_at(at + 8u)));
}

fn with_point(before: Sums, point: u32, usual: vec3i, slopes: vec3i) -> Sums {
    const HALF = 1 << (POINT_SLOPE_BITS - 1u);
    var sums = before;
    let changes = plane_byte(PLANE_CHANGES, point);
    reached.turns += changes & CHANGE_TURN;
    let first = next_number(plane_byte(PLANE_TOKENS, point));
    let second = next_number(plane_byte(PLANE_TOKENS + 1u, point));
    let third = next_number(plane_byte(PLANE_TOKENS + 2u, point));
    let leaning = vec3i(0, slopes.x * first, slopes.y * first + slopes.z * second);
    sums.place += vec3i(first, second, third) + ((leaning + HALF) >> vec3u(POINT_SLOPE_BITS));
    sums.place += select(usual, -usual, reached.turns % 2u == 1u);
    sums.intensity += next_number(plane_byte(PLANE_TOKENS + 3u, point));
    if (changes & CHANGE_COLOR) != 0u {
        let red = plane_byte(PLANE_COLORS + 1u, reached.color);
        let blue = plane_byte(PLANE_COLORS + 2u, reached.color);
        sums.color += vec3i(vec3u(red, 0u, blue) + plane_byte(PLANE_COLORS, reached.color));
        reached.color++;
    }
    if (changes & CHANGE_CLASS) != 0u {
        sums.kind ^= plane_byte(PLANE_CLASSES, reached.kind);
        reached.kind++;
    }
    return sums;
}

// Where the thread that takes these points starts. Every thread must call it.
fn first_reached(own: vec2u, thread: u32) -> Reached {
    var used = vec3u(0u); // bits; turns; colours, with classes in the upper half
    for (var i = own.x; i < own.y; i++) {
        let changes = plane_byte(PLANE_CHANGES, i);
        for (var column = 0u; column < 4u; column++) {
            used.x += raw_width(plane_byte(PLANE_TOKENS + column, i));
        }
        used.y += changes & CHANGE_TURN;
        used.z += u32((changes & CHANGE_COLOR) != 0u) + (u32((changes & CHANGE_CLASS) != 0u) << 16u);
    }
    let before = vec3u(sum_before(vec3i(used), thread));
    return Reached(before.x, before.z & 0xffffu, before.z >> 16u, before.y);
}

// Every thread must call it.
fn sums_before(own: Sums, thread: u32) -> Sums {
    kind_changes[thread] = own.kind;
    var sums = Sums(sum_before(own.place, thread), sum_before(own.color, thread), 0, 0u);
    sums.intensity = sum_before(vec3i(own.intensity), thread).x;
    for (var i = 0u; i < thread; i++) {
        sums.kind ^= kind_changes[i];
    }
    return sums;
}

// A thread takes a cluster, and reads it three times: for its sums, for its box, and to write it.
fn decode_points(content: u32, thread: u32) {
    var cluster_count = 0u;
    var own = vec2u(0u); // this thread's first point, and the end
    plane_bytes = 0u;
    for (var cluster = 0u; cluster < MAX_POINT_CLUSTERS; cluster++) {
        let count = byte_at(content + HEAD_POINT_COUNTS + cluster);
        own = select(own, plane_bytes + vec2u(0u, count), cluster == thread);
        plane_bytes += count;
        cluster_count += u32(count != 0u);
    }
    first_plane = content + HEAD_BYTES;
    raw_bits = first_plane + (PLANE_BITS - PLANE_CHANGES) * plane_bytes;
    let predictor = content + HEAD_PREDICTORS + 24u * (thread / CLUSTERS_PER_PREDICTOR);
    let usual = three_words(predictor);
    let slopes = three_words(predictor + 12u);

    let start = first_reached(own, thread);
    var sums = Sums();
    reached = start;
    for (var i = own.x; i < own.y; i++) {
        sums = with_point(sums, i, usual, slopes);
    }
    let before = sums_before(sums, thread);
    if thread < FIRST_CLUSTER_WORD {
        pool[job.first_word + thread] = word_at(content + 4u * thread);
    }
    if thread >= cluster_count {
        return;
    }

    // What each sum of `place` adds to x, y and z.
    let axes = vec3u(word_at(content + HEAD_AXES)) >> vec3u(0u, 8u, 16u);
    let factors = three_words(content + HEAD_FACTORS);
    let first = select(vec3i(0), factors, vec3u(0u, 1u, 2u) == vec3u(axes.x & 3u));
    let second = select(vec3i(0), factors, vec3u(0u, 1u, 2u) == vec3u(axes.y & 3u));
    let third = factors - first - second;
    let origin = three_words(content + HEAD_FIRSTS);

    var low = vec3i(2147483647);
    var high = -low - 1;
    reached = start;
    sums = before;
    for (var i = own.x; i < own.y; i++) {
        sums = with_point(sums, i, usual, slopes);
        let place = origin + sums.place.x * first + sums.place.y * second + sums.place.z * third;
        low = min(low, place);
        high = max(high, place);
    }
    let is_wide = (byte_at(content + HEAD_FLAGS) & FLAG_WIDE) != 0u;
    let stride = select(POINT_WORDS, WIDE_POINT_WORDS, is_wide);
    let first_word = FIRST_CLUSTER_WORD + cluster_count * CLUSTER_WORDS;
    let record = job.first_word + FIRST_CLUSTER_WORD + thread * CLUSTER_WORDS;
    for (var axis = 0u; axis < 3u; axis++) {
        pool[record + axis] = bitcast<u32>(low[axis]);
        pool[record + 3u + axis] = bitcast<u32>(high[axis]);
    }
    pool[record + 6u] = pair_at(content + HEAD_RADII + 2u * thread) << 16u;
    pool[record + 7u] = pair_at(content + HEAD_SPREADS + 2u * thread) << 16u;
    pool[record + 8u] = (first_word + stride * own.x) | (own.x << 16u);
    pool[record + 9u] = own.y - own.x;

    // Of the intensity, and of the colour and the class.
    let firsts = vec2u(word_at(content + HEAD_FIRSTS + 12u), word_at(content + HEAD_FIRSTS + 16u));
    let scales = vec2u(word_at(content + HEAD_FACTORS + 12u), word_at(content + HEAD_FACTORS + 16u));
    reached = start;
    sums = before;
    for (var i = own.x; i < own.y; i++) {
        sums = with_point(sums, i, usual, slopes);
        let place = origin + sums.place.x * first + sums.place.y * second + sums.place.z * third;
        let offset = bitcast<vec3u>(place - low);
        let intensity = firsts.x + scales.x * bitcast<u32>(sums.intensity);
        let color = (vec3u(firsts.y) >> vec3u(0u, 8u, 16u)) + scales.y * vec3u(sums.color);
        let word = job.first_word + first_word + stride * i;
        pool[word] = (offset.x & 0xffffu) | (offset.y << 16u);
        pool[word + 1u] = (offset.z & 0xffffu) | (intensity << 16u);
        pool[word + 2u] = pack4xU8(vec4u(color, (firsts.y >> 24u) ^ sums.kind) & vec4u(255u));
        if is_wide {
            pool[word + 3u] = (offset.x >> 16u) | (offset.y & 0xffff0000u);
            pool[word + 4u] = offset.z >> 16u;
        }
    }
}

// The low bytes of colours are not drawn, and are left out.
fn decode_point_indices(content: u32, thread: u32) {
    let count = pair_at(content);
    let own = share_of(count, thread);
    let tokens = content + 4u;
    raw_bits = content + PLANE_BYTES + count * pair_at(content + 2u);
    var width = 0u;
    for (var i = own.x; i < own.y; i++) {
        width += raw_width(byte_at(tokens + i));
    }
    let first_bit = u32(sum_before(vec3i(i32(width)), thread).x);
    var index = 0;
    reached.bit = first_bit;
    for (var i = own.x; i < own.y; i++) {
        index += next_number(byte_at(tokens + i)) + 1;
    }
    index = sum_before(vec3i(index), thread).x;
    reached.bit = first_bit;
    for (var i = own.x; i < own.y; i++) {
        index += next_number(byte_at(tokens + i)) + 1;
        pool[job.first_word + i] = bitcast<u32>(index);
    }
}

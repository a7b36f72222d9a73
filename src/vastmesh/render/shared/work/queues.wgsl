// Work lists. A length counts on past the capacity, which tells the host how much was needed.

#include frame
#include feedback

var<storage, read_write> work: array<vec2u>;

fn queue_length(queue: u32) -> u32 {
    return min(atomicLoad(&feedback.counts[queue]), frame.queues[queue].y);
}

fn item_at(queue: u32, index: u32) -> vec2u {
    return work[frame.queues[queue].x + index];
}

// Returns where `count` new items go. All threads that call it together must name one queue.
fn reserve(queue: u32, count: u32) -> u32 {
#if SUBGROUPS
    // Atomics on one word take turns, so each SIMD group makes only one. The group must
    // reconverge after the `if`, so SUBGROUPS is set only on drivers known to do that.
    let before = subgroupExclusiveAdd(count);
    let total = subgroupAdd(count);
    var first = 0u;
    if subgroupExclusiveAdd(1u) == 0u {
        first = atomicAdd(&feedback.counts[queue], total);
    }
    return subgroupBroadcastFirst(first) + before;
#else
    return atomicAdd(&feedback.counts[queue], count);
#endif
}

fn put(queue: u32, index: u32, item: vec2u) {
    if index < frame.queues[queue].y {
        work[frame.queues[queue].x + index] = item;
    }
}

fn push(queue: u32, item: vec2u) -> u32 {
    let index = reserve(queue, 1u);
    put(queue, index, item);
    return index;
}

// Pushes `count` items whose second words step by `stride`.
fn push_run(queue: u32, first: vec2u, stride: u32, count: u32) {
    let start = reserve(queue, count);
    for (var i = 0u; i < count; i++) {
        put(queue, start + i, vec2u(first.x, first.y + i * stride));
    }
}

// The rows of workgroups that an indirect dispatch needs if this item starts a row; otherwise 0.
fn rows_opened(queue: u32, index: u32, items_per_group: u32) -> u32 {
    let row = DISPATCH_ROW * items_per_group;
    return select(0u, index / row + 1u, index % row == 0u && index < frame.queues[queue].y);
}

fn group_number(group: vec3u) -> u32 {
    return group.y * DISPATCH_ROW + group.x;
}

// What the host reads back after a pass: counts, and how much each page was needed.

struct Feedback {
    counts: array<atomic<u32>, COUNT_WORDS>,
    pages: array<atomic<u32>>,
}

var<storage, read_write> feedback: Feedback;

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

// `flags` take the place of the priority's lowest bits.
fn report_page(page: u32, priority: u32, flags: u32) {
    let request = (priority & ~(REQUEST_UNMET | REQUEST_CELL)) | flags;
    if atomicLoad(&feedback.pages[page]) < request {
        atomicMax(&feedback.pages[page], request);
        if (flags & REQUEST_UNMET) != 0u {
            atomicStore(&feedback.counts[COUNT_MISSES], 1u);
        }
    }
}

// For kernels that trace only some pixels' rays. These are first listed in `work`, as a pixel and a
// number of their own, so that no thread idles beside one that traces.

#include queues

const LISTED_THREADS = 64u;

fn listed_count() -> u32 {
    return atomicLoad(&feedback.counts[COUNT_RAYS]);
}

// The rows of workgroups, which are as few as an axis of a dispatch allows.
fn listed_rows() -> u32 {
    return listed_count() / (LISTED_THREADS * 65535u) + 1u;
}

// A thread's place in the list, which may lie past its end.
fn listed_place(group: vec3u, thread: u32) -> u32 {
    return (group.x * listed_rows() + group.y) * LISTED_THREADS + thread;
}

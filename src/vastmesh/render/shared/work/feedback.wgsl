// What the host reads back after a pass: counts, and how much each page was needed.

struct Feedback {
    counts: array<atomic<u32>, COUNT_WORDS>,
    pages: array<atomic<u32>>,
}

var<storage, read_write> feedback: Feedback;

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

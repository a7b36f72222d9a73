// Shares a kernel's rays among its threads. The kernel numbers them, and defines:
//
//   job_count() -> u32
//   start_job(job: u32) -> bool   sets `ray` and `found`, unless there is nothing to trace
//   end_job() -> bool             stores what was found, or sets them again and returns true

#include traversal

#if REFILLS
// Keeps an invocation short, even if its workgroup runs before all others.
const MOST_JOBS = 64u;

// Rays that part ways take very different times. So a thread that is done takes the next ray of all,
// while its neighbours go on (Aila and Laine, "Understanding the Efficiency of Ray Traversal on
// GPUs", 2009).
fn trace_jobs(own_job: u32) {
    var taken = 0u;
    var has_job = false;
    loop {
        if !has_job || is_traced() {
            if !has_job || !end_job() {
                if taken == MOST_JOBS {
                    break;
                }
                let job = reserve(COUNT_TAKEN_RAYS, 1u);
                if job >= job_count() {
                    break;
                }
                taken++;
                has_job = start_job(job);
            }
            start_tracing();
        }
        if has_job {
            trace_further();
        }
    }
}
#else
fn trace_jobs(own_job: u32) {
    if own_job < job_count() && start_job(own_job) {
        loop {
            trace_scene();
            if !end_job() {
                break;
            }
        }
    }
}
#endif

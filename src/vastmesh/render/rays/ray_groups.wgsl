// Sizes the indirect dispatch that traces the listed rays.

#include listed_rays

var<storage, read_write> ray_groups: array<u32>;

@compute @workgroup_size(1)
fn count_groups() {
    let column = LISTED_THREADS * listed_rows();
    ray_groups[0] = (listed_count() + column - 1u) / column;
    ray_groups[1] = listed_rows();
    ray_groups[2] = 1u;
}

// The page pool, and the table that says what it holds.

#include feedback
#include frame

#split pages: u32
#record Cluster in pages
#record Plant in pages

var<storage, read> page_table: array<u32>;

// With WIDE_LOADS the pool is bound a second time, to load four words at once.
#if WIDE_LOADS
#split page_quad: vec4u
#else
fn page_quad(quad: u32) -> vec4u {
    let word = 4u * quad;
    return vec4u(pages(word), pages(word + 1u), pages(word + 2u), pages(word + 3u));
}
#endif

// Two words from a multiple of 2, or three from a multiple of 4.
fn page_words(word: u32, are_three: bool) -> vec3u {
#if WIDE_LOADS
    let quad = page_quad(word / 4u);
    return vec3u(select(quad.xy, quad.zw, (word & 2u) != 0u), quad.z);
#else
    var words = vec3u(pages(word), pages(word + 1u), 0u);
    if are_three {
        words.z = pages(word + 2u);
    }
    return words;
#endif
}

fn first_word_of(entry: u32) -> u32 {
    return (entry & ENTRY_SLOT) * PAGE_WORDS;
}

// Reports that a page is needed, and tells whether it can be drawn from now.
fn claim(page: u32, priority: u32, flags: u32) -> bool {
    let entry = page_table[page];
    if (entry & ENTRY_DONE) != 0u {
        return false;
    }
    let needed = select(ENTRY_RESIDENT, ENTRY_LINKED, frame.allows_stand_ins != 0u);
    let is_ready = (entry & needed) != 0u;
    report_page(page, priority, flags | select(REQUEST_UNMET, 0u, is_ready));
    return is_ready;
}

// The grid steps in one unit of a cluster's coordinates. Powers of two, so scaling is exact.
fn steps_per_unit(cluster: Cluster) -> vec3f {
    let shifts = GRID_DEPTH_SHIFT + GRID_DEPTH_BITS * vec3u(0u, 1u, 2u);
    let depths = (vec3u(cluster.flags) >> shifts) & vec3u((1u << GRID_DEPTH_BITS) - 1u);
    return bitcast<vec3f>((127u - 2u * depths) << vec3u(23u));
}

// A cluster item's first word holds its draw, its level, and whether it stands in for finer ones.
const ITEM_DRAW = 0x3ffffffu;
const ITEM_LEVEL_SHIFT = 26u;
const ITEM_STAND_IN = 0x80000000u;

// Reading the trees' nodes, and the buffer of resident trees.

#include instances
#include pages

#split trees: vec4u

fn resident_node(index: u32) -> TreeNode {
    let quad = index * NODE_QUADS;
    return TreeNode(trees(quad), trees(quad + 1u), trees(quad + 2u), trees(quad + 3u));
}

fn paged_node(quad: u32) -> TreeNode {
    let y = page_quad(quad + 2u);
    return TreeNode(page_quad(quad), page_quad(quad + 1u), y, page_quad(quad + 3u));
}

// `cell` is a foliage cell's first quad, or NONE.
fn block_in(batch: u32, cell: u32) -> Block {
    var block: Block;
    block.batch = batch;
    block.cell_page = NONE;
    if FOLIAGE && cell != NONE {
        let high = trees(cell);
        let low = trees(cell + 1u);
        block.cell_high = bitcast<vec3f>(high.xyz);
        block.cell_first_id = high.w;
        block.cell_low = bitcast<vec3f>(low.xyz);
        block.cell_page = low.w;
    }
    return block;
}

#include "harness/blocks.h"

#include "harness/util.h"

ulpian_status ul_blocks_allocate(ul_blocks *blocks, const ulpian_plan *plan, uint32_t roles,
                                 ulpian_problem *problem, ulpian_error *error) {
    ul_blocks_free(blocks);
    ulpian_desc desc = plan->problem.desc;
    UL_EACH_BIT (role, roles & (plan->problem.inputs | plan->problem.outputs)) {
        const ulpian_block *block = &plan->blocks[plan->blocks[role].owner];
        UL_TRY(ulpian_alloc(&blocks->device, block->bytes, &blocks->memory[role], error));
        desc.t[role].data = (char *)blocks->memory[role] + block->origin;
    }
    return ulpian_validate(&desc, problem, error);
}

void ul_blocks_free(ul_blocks *blocks) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_free(&blocks->device, blocks->memory[role]);
        blocks->memory[role] = NULL;
    }
}

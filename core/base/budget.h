/* budget.h: the space that a bound allows, given out to entries in the order of their worth. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct wf_budget {
    uint64_t left;
} wf_budget;

/* Returns whether the entry fits. One that does not takes nothing, even if it is in use and so must stay: it
 * goes alone, now or later, and does not push out the smaller ones behind it. */
static inline bool wf_budget_take(wf_budget *budget, uint64_t size)
{
    if (size > budget->left)
        return false;
    budget->left -= size;
    return true;
}

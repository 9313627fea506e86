/* ctx:fetch and ctx:http. */
#include "lua/bindings.h"

const wfl_primitive wfl_net_primitives[] = {{0}};

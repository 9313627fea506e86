/* wfrun images. */
#include "cli/cli.h"
#include "cli/output.h"

int cli_images(cli *c)
{
    return out_fail(EXIT_UNUSABLE, "%s is not available", c->command->name);
}

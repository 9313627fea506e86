/* Keeps libgit2 from parsing the root certificates.
 *
 * Built on mbedTLS, as in Debian, libgit2 parses all the system's root certificates when it starts, and has
 * no option against that. It takes a quarter of a short run, and wfrun never lets libgit2 make a connection.
 *
 * So the program stands in for the parser, and gives libgit2 no certificate to trust. This must stay out of
 * the library, whose host may use libgit2 for more. */
#include "base/text.h"

#include <dlfcn.h>

__attribute__((visibility("default"))) int mbedtls_x509_crt_parse_file(void *chain, const char *path);

int mbedtls_x509_crt_parse_file(void *chain, const char *path)
{
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/libgit2.so"))
        return 0;
    int (*parse)(void *, const char *) = dlsym(RTLD_NEXT, "mbedtls_x509_crt_parse_file");
    if (!parse)
        return -1;
    return parse(chain, path);
}

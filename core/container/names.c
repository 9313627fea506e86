#include "container/names.h"

#include "container/root.h"

#include <arpa/inet.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1"

/* Takes the next word off a line. Returns false at its end, or at a comment. */
static bool take_word(wf_span *line, wf_span *word)
{
    *line = wf_trim(*line);
    *word = (wf_span){line->ptr, 0};
    while (word->len < line->len && !wf_is_space(line->ptr[word->len]) && line->ptr[word->len] != '#')
        word->len++;
    *line = (wf_span){line->ptr + word->len, line->len - word->len};
    return word->len > 0;
}

static bool has_word(wf_span line, wf_span wanted)
{
    for (wf_span word; take_word(&line, &word);)
        if (word.len == wanted.len && strncasecmp(word.ptr, wanted.ptr, word.len) == 0)
            return true;
    return false;
}

/* Finds the first entry for a name in the text of a hosts file, and sets its address and all its names. */
static bool find_entry(wf_span *address, wf_span *names, wf_span hosts, wf_span name)
{
    while (wf_split(&hosts, '\n', names))
        if (take_word(names, address) && has_word(*names, name))
            return true;
    return false;
}

static bool is_loopback(const char *address)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, address, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, address, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

/* This machine's entry for itself. */
typedef struct own_entry {
    const char *address;
    wf_span names; /* the first is the one that `hostname -f` gives */
} own_entry;

static own_entry find_own_entry(wf_arena *arena, wf_span hosts)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    wf_span address, names;
    if (find_entry(&address, &names, hosts, wf_span_of(name)))
        return (own_entry){.address = wf_strndup(arena, address.ptr, address.len), .names = wf_trim(names)};
    return (own_entry){.address = LOOPBACK, .names = wf_span_of(wf_strdup(arena, name))};
}

/* Gives the address of the machine's name in a sandbox. Servers bind to it, so it must be the sandbox's own.
 */
static const char *own_address_in_box(const own_entry *own)
{
    return is_loopback(own->address) ? own->address : LOOPBACK;
}

/* Appends the entries of `hosts`, without the names that `defined` has. */
static void add_other_entries(wf_buf *out, wf_span hosts, wf_span defined)
{
    for (wf_span line, address; wf_split(&hosts, '\n', &line);) {
        if (!take_word(&line, &address))
            continue;
        size_t start = out->len;
        bool has_name = false;
        wf_buf_add(out, address.ptr, address.len);
        for (wf_span name, other_address, other_names; take_word(&line, &name);) {
            if (find_entry(&other_address, &other_names, defined, name))
                continue;
            wf_buf_printf(out, " %.*s", (int)name.len, name.ptr);
            has_name = true;
        }
        if (has_name)
            wf_buf_putc(out, '\n');
        else if (!out->failed)
            wf_buf_resize(out, start);
    }
}

const char *wf_hosts_text(wf_arena *arena, const wf_box_names *names)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_span hosts = wf_span_of(wf_root_read_text(arena, "/etc/hosts"));
    wf_buf_puts(&text, LOOPBACK " localhost\n::1 localhost ip6-localhost ip6-loopback\n");
    if (names->hostname) {
        bool has_address = names->network && *names->network->address;
        wf_buf_printf(&text, "%s %s\n", has_address ? names->network->address : LOOPBACK, names->hostname);
    } else if (names->network) {
        own_entry own = find_own_entry(arena, hosts);
        wf_buf_printf(&text, "%s %.*s\n", own_address_in_box(&own), (int)own.names.len, own.names.ptr);
    }
    if (names->lines)
        wf_buf_puts(&text, names->lines);
    add_other_entries(&text, hosts, wf_span_of(wf_buf_keep(&text, arena)));
    return wf_buf_keep(&text, arena);
}

const char *wf_resolver_text(wf_arena *arena, const wf_network *network)
{
    wf_span machines = wf_span_of(wf_root_read_text(arena, "/etc/resolv.conf"));
    if (!network)
        return machines.ptr;
    WF_AUTO_BUF wf_buf text = {0};
    /* Without a way out, the loopback refuses a query at once. */
    wf_buf_printf(&text, "nameserver %s\n", network->nameserver ? network->nameserver : LOOPBACK);
    bool is_first_server = true;
    for (wf_span line; wf_split(&machines, '\n', &line);) {
        wf_span rest = line, keyword, value;
        if (!take_word(&rest, &keyword) || !take_word(&rest, &value))
            continue;
        bool is_kept = wf_word_in(wf_strndup(arena, keyword.ptr, keyword.len), "search domain options");
        /* The uplink stands for the first IPv4 server. The others remain for when that one is down. */
        if (wf_span_is(keyword, "nameserver") && !memchr(value.ptr, ':', value.len)) {
            is_kept = network->nameserver && !is_first_server &&
                      !is_loopback(wf_strndup(arena, value.ptr, value.len));
            is_first_server = false;
        }
        if (is_kept)
            wf_buf_printf(&text, "%.*s\n", (int)line.len, line.ptr);
    }
    return wf_buf_keep(&text, arena);
}

bool wf_is_local_host(wf_local_host *out, wf_arena *arena, const char *host)
{
    const char *address = host;
    if (wf_equal_folded(host, "localhost") || wf_streq(host, "0.0.0.0"))
        address = LOOPBACK;
    if (!is_loopback(address)) {
        wf_span hosts = wf_span_of(wf_root_read_text(arena, "/etc/hosts"));
        own_entry own = find_own_entry(arena, hosts);
        if (has_word(own.names, wf_span_of(host))) {
            *out = (wf_local_host){.in_box = own_address_in_box(&own), .on_machine = own.address};
            return true;
        }
        wf_span listed, names;
        if (find_entry(&listed, &names, hosts, wf_span_of(host)))
            address = wf_strndup(arena, listed.ptr, listed.len);
    }
    *out = (wf_local_host){.in_box = address, .on_machine = address};
    return is_loopback(address);
}

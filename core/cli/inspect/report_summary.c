/* Turns the steps' summaries from Markdown into HTML, with cmark-gfm. The HTML is as unsafe as what the step
 * wrote: page/markdown.js copies only its harmless parts into the page.
 *
 * On some input the library takes quadratic time or memory, and it aborts when an allocation fails. So it
 * gets an allocator that jumps out of it at a limit, and that knows every block to free afterwards. */
#include "cli/inspect/report.h"

#include "cli/inspect/libcmark.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>

/* For one summary. A step can write at most 1 MiB, which as a table of tests needs about 100 MB. */
enum { MAX_MEMORY = 256 << 20, MAX_SECONDS = 2, MAX_HTML = 8 << 20 };

/* What an allocation starts with. */
typedef struct block {
    alignas(max_align_t) LIST_ENTRY(block) links;
    size_t size;
} block;

/* The library passes its allocator no argument of ours. Only the command line's main thread gets here. */
static struct {
    LIST_HEAD(block_list, block) blocks;
    size_t bytes, calls;
    clock_t deadline;
    jmp_buf give_up;
} heap;

static void release(void *memory)
{
    if (!memory)
        return;
    block *start = (block *)memory - 1;
    LIST_REMOVE(start, links);
    heap.bytes -= sizeof *start + start->size;
    free(start);
}

static void *allocate(size_t count, size_t size)
{
    bool is_late = ++heap.calls % 256 == 0 && clock() > heap.deadline;
    bool fits = !size || (count <= MAX_MEMORY / size && heap.bytes + count * size <= MAX_MEMORY);
    block *start = fits && !is_late ? calloc(1, sizeof *start + count * size) : NULL;
    if (!start)
        longjmp(heap.give_up, 1);
    start->size = count * size;
    heap.bytes += sizeof *start + start->size;
    LIST_INSERT_HEAD(&heap.blocks, start, links);
    return start + 1;
}

static void *reallocate(void *memory, size_t size)
{
    void *moved = allocate(1, size);
    if (memory)
        memcpy(moved, memory, WF_MIN(size, ((block *)memory - 1)->size));
    release(memory);
    return moved;
}

/* Gives the HTML, which is on `heap`, or NULL at a limit. */
static const char *render(wf_span markdown)
{
    static cmark_mem allocator = {.calloc = allocate, .realloc = reallocate, .free = release};
    static const char *const extensions[] = {"autolink", "strikethrough", "table", "tagfilter", "tasklist"};
    const int options =
        CMARK_OPT_UNSAFE | CMARK_OPT_FOOTNOTES | CMARK_OPT_HARDBREAKS | CMARK_OPT_GITHUB_PRE_LANG;
    heap.deadline = clock() + MAX_SECONDS * CLOCKS_PER_SEC;
    if (setjmp(heap.give_up))
        return NULL;
    cmark_parser *parser = dl_cmark_parser_new_with_mem(options, &allocator);
    for (size_t i = 0; i < WF_COUNT(extensions); i++)
        dl_cmark_parser_attach_syntax_extension(parser, dl_cmark_find_syntax_extension(extensions[i]));
    dl_cmark_parser_feed(parser, markdown.ptr, markdown.len);
    cmark_node *document = dl_cmark_parser_finish(parser);
    return dl_cmark_render_html_with_mem(document, options, dl_cmark_parser_get_syntax_extensions(parser),
                                         &allocator);
}

int page_render_summaries(run_view *view, wf_error *err)
{
    WF_EACH(entry, view->summaries) {
        WF_TRY(wf_libcmark_load(err));
        wf_value *summary = (wf_value *)entry->value;
        const char *html = render(wf_value_span(wf_value_get(summary, "markdown")));
        if (html && strlen(html) <= MAX_HTML) {
            wf_set(&view->arena, summary, "html", wf_string_copy(&view->arena, wf_span_of(html)));
            wf_set(&view->arena, summary, "markdown", NULL);
        }
        while (!LIST_EMPTY(&heap.blocks))
            release(LIST_FIRST(&heap.blocks) + 1);
    }
    return WF_OK;
}

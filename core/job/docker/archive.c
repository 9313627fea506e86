/* Makes `docker cp NAME:FOLDER/. NEW` work. The client expects each name in the archive to begin with a dot,
 * and puts NEW in the place of the first one that it finds. podman's names have no such start, so the files
 * would land beside NEW, under garbled names. */
#include "image/tar_copy.h"
#include "job/docker/container_filters.h"
#include "job/internal.h"
#include "net/url.h"

#include <sys/socket.h>
#include <unistd.h>

#define STAT_HEADER "X-Docker-Container-Path-Stat:"

enum { MAX_HEAD = 64 << 10, LONGEST_SILENCE_S = 120 };

/* Asks the engine for the archive, and reads no more than the head of its answer. */
static int ask(wf_buf *head, int engine, const wf_docker_request *request, wf_error *err)
{
    wf_arena *arena = request->arena;
    const char *text =
        wf_format(arena, "GET %s?path=%s HTTP/1.0\r\n\r\n", wf_url_escape(arena, request->path, "/"),
                  wf_url_escape(arena, wf_docker_request_parameter(request, "path"), "/"));
    WF_TRY(wf_arena_check(arena, err));
    struct timeval silence = {.tv_sec = LONGEST_SILENCE_S}; /* libarchive's reads heed no stop */
    if (setsockopt(engine, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence) < 0 ||
        send(engine, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT) != (ssize_t)strlen(text))
        return wf_fail(err, WF_ESYSTEM, "the job's engine did not take the request");
    while (head->len < 4 || memcmp(head->ptr + head->len - 4, "\r\n\r\n", 4) != 0) {
        char byte;
        WF_TRY(wf_stop_wait(request->stop, engine, POLLIN, WF_NEVER, err));
        if (head->len > MAX_HEAD || read(engine, &byte, 1) != 1)
            return wf_fail(err, WF_ESYSTEM, "the job's engine gave no answer");
        wf_buf_add(head, &byte, 1);
        WF_TRY(wf_buf_check(head, err));
    }
    return WF_OK;
}

int wf_docker_filter_archive(wf_docker_request *request, wf_error *err)
{
    const char *path = wf_format(request->arena, "/%s", wf_docker_request_parameter(request, "path"));
    if (!wf_ends_with(path, "/.") && !wf_ends_with(path, "/./"))
        return WF_OK;
    WF_AUTO_FD int engine = -1;
    WF_AUTO_FD int copy = -1;
    WF_AUTO_BUF wf_buf head = {0};
    WF_TRY(wf_job_docker_connect(&engine, request->job, err));
    WF_TRY(ask(&head, engine, request, err));
    const char *stat = strstr(wf_buf_text(&head), STAT_HEADER);
    if (!wf_starts_with(wf_buf_text(&head), "HTTP/1.0 200") || !stat)
        return WF_OK; /* clients know the engine's own words for that */
    WF_TRY(wf_open_nameless_file(&copy, request->job->docker.folder, err));
    WF_TRY(wf_tar_copy_as_root(engine, copy, "./", request->stop, err));
    const char *headers = wf_format(request->arena, "Content-Type: application/x-tar\r\n%.*s\r\n",
                                    (int)strcspn(stat, "\r\n"), stat);
    WF_TRY(wf_arena_check(request->arena, err));
    wf_docker_request_answer_file(request, headers, copy);
    return WF_OK;
}

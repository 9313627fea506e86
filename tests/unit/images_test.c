#include "unit.h"

#include "base/file.h"
#include "image/images.h"
#include "image/reference.h"

#include <archive.h>
#include <archive_entry.h>

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NAME "127.0.0.1:1/app:1" /* never connected to: these tests are offline */

TEST(image_names_follow_dockers_rules)
{
    static const char *const good[][2] = {{"node", "docker.io/library/node:latest"},
                                          {"node:20.1-slim", "docker.io/library/node:20.1-slim"},
                                          {"me/a__b--c.d", "docker.io/me/a__b--c.d:latest"},
                                          {"index.docker.io/node", "docker.io/library/node:latest"},
                                          {"localhost/a", "localhost/a:latest"},
                                          {"localhost:5000", "docker.io/library/localhost:5000"},
                                          {"host:5000/a/b:V_1", "host:5000/a/b:V_1"},
                                          {"[::1]:5000/a", "[::1]:5000/a:latest"},
                                          {"a.b/c:1@" DIGEST, "a.b/c@" DIGEST},
                                          {DIGEST, DIGEST}};
    static const char *const bad[] = {"",        "Node",    "a b",     "a:",     "a:-x",         "a//b",
                                      "a/../b",  "a.b/",    "/a",      "a___b",  "a@sha256:1",   "a.b:x/c",
                                      "u@a.b/c", "a.b/c?d", "a.b#c/d", "[::1/a", "https://a.b/c"};
    wf_image_name name;
    for (size_t i = 0; i < WF_COUNT(good); i++) {
        assert_ok(wf_image_name_parse(&name, arena, good[i][0], err));
        assert_string_equal(name.name, good[i][1]);
    }
    for (size_t i = 0; i < WF_COUNT(bad); i++)
        assert_fails(wf_image_name_parse(&name, arena, bad[i], err), "is not an image's name");
}

TEST(only_loopback_by_its_very_name_is_loopback)
{
    for (wf_span rest = wf_span_of("localhost localhost:5000 127.0.0.1:1 127.9.9.9 [::1]:5000"), host;
         wf_split(&rest, ' ', &host);)
        assert_true(wf_registry_is_loopback(host));
    for (wf_span rest = wf_span_of(
                     "localhost.example 127.0.0.1.example 127.example 128.0.0.1 [::2] localhost:1@example"),
                 host;
         wf_split(&rest, ' ', &host);)
        assert_false(wf_registry_is_loopback(host));
}

TEST(platforms_have_one_spelling)
{
    static const char *const cases[][2] = {{"linux/x86_64", "linux/amd64"},
                                           {"aarch64", "linux/arm64"},
                                           {"linux/arm64/v8", "linux/arm64"},
                                           {"linux/arm/v6", "linux/arm/v6"}};
    const char *platform;
    for (size_t i = 0; i < WF_COUNT(cases); i++) {
        assert_ok(wf_platform_parse(&platform, arena, cases[i][0], err));
        assert_string_equal(platform, cases[i][1]);
    }
    assert_fails(wf_platform_parse(&platform, arena, "label=image", err), "is not a platform");
}

static void keep_line(void *user, bool warning, const char *line)
{
    wf_buf_printf(user, "%s%s\n", warning ? "warning: " : "", line);
}

/* A store that has NAME, with one empty layer. */
static wf_images store_with_image(wf_arena *arena, wf_error *err)
{
    static const wf_net offline = {.offline = true};
    const char *path = wf_path_join(arena, unit_folder(), "image.tar");
    const char *members[][2] = {
        {"manifest.json", "[{\"Config\": \"config\", \"Layers\": [\"layer\"]}]"},
        {"config", wf_format(arena, "{\"config\": {\"User\": \"me\"}, \"rootfs\": {\"diff_ids\": [\"%s\"]}}",
                             wf_digest_of(arena, wf_span_of("")))},
        {"layer", ""}};
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax(archive);
    archive_write_open_filename(archive, path);
    for (size_t i = 0; i < WF_COUNT(members); i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_copy_pathname(entry, members[i][0]);
        archive_entry_set_mode(entry, S_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t)strlen(members[i][1]));
        archive_write_header(archive, entry);
        archive_write_data(archive, members[i][1], strlen(members[i][1]));
        archive_entry_free(entry);
    }
    archive_write_free(archive);
    wf_images images = {wf_path_join(arena, unit_folder(), "images"), &offline};
    const wf_value *names;
    assert_ok(wf_image_import(&names, arena, &images, path, NAME, err));
    return images;
}

TEST(an_image_in_use_keeps_its_layers)
{
    wf_images images = store_with_image(arena, err);
    wf_image image, again;
    assert_ok(wf_image_get(&image, arena, &images, &(wf_image_options){NAME}, err));
    assert_string_equal(wf_text_at(image.config, "User"), "me");
    assert_ok(wf_image_get(&again, arena, &images, &(wf_image_options){image.id}, err));
    wf_close(&again.hold);
    const char *root = wf_path_join(arena, wf_value_text(wf_value_at(image.layers, 0)), "root");
    const wf_value *names;
    assert_ok(wf_image_remove(&names, arena, &images, NAME, err));
    assert_true(wf_is_folder(root));
    assert_fails(wf_image_get(&again, arena, &images, &(wf_image_options){NAME}, err),
                 "`wfrun images pull " NAME "`");
    assert_int_equal(err->code, WF_ENOTFOUND);

    wf_close(&image.hold);
    wf_image_sweep sweep = {0};
    assert_ok(wf_images_collect(&images, &sweep, err));
    assert_int_equal(sweep.images, 1);
    assert_false(wf_exists(root));
}

TEST(a_stored_image_stands_in_for_a_registry_that_cannot_be_reached)
{
    wf_images images = store_with_image(arena, err);
    WF_AUTO_BUF wf_buf said = {0};
    images.messages = (wf_message_sink){keep_line, &said};
    wf_image image;
    assert_ok(wf_image_get(&image, arena, &images, &(wf_image_options){NAME, .pull = WF_PULL_ALWAYS}, err));
    wf_close(&image.hold);
    assert_true(wf_starts_with(wf_buf_text(&said), "warning: cannot pull " NAME));
    assert_non_null(strstr(wf_buf_text(&said), "; using the copy stored "));
    assert_fails(
        wf_image_get(&image, arena, &images, &(wf_image_options){NAME, .pull = WF_PULL_OR_FAIL}, err),
        "--offline");
    assert_int_equal(image.hold, -1);
    assert_fails(wf_image_get(&image, arena, &images,
                              &(wf_image_options){NAME, "linux/mips", .pull = WF_PULL_NEVER}, err),
                 "may not be pulled");
}

/* libarchive.h: the functions of libarchive that wfrun calls. base/shared_library.h explains their `dl_`
 * names. */
#pragma once

#include "base/shared_library.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#define WF_LIBARCHIVE_FUNCTIONS(EACH)                                                                        \
    EACH(archive_entry_clear)                                                                                \
    EACH(archive_entry_copy_hardlink)                                                                        \
    EACH(archive_entry_copy_pathname)                                                                        \
    EACH(archive_entry_copy_symlink)                                                                         \
    EACH(archive_entry_filetype)                                                                             \
    EACH(archive_entry_free)                                                                                 \
    EACH(archive_entry_gid)                                                                                  \
    EACH(archive_entry_hardlink)                                                                             \
    EACH(archive_entry_mode)                                                                                 \
    EACH(archive_entry_mtime)                                                                                \
    EACH(archive_entry_mtime_nsec)                                                                           \
    EACH(archive_entry_new)                                                                                  \
    EACH(archive_entry_pathname)                                                                             \
    EACH(archive_entry_perm)                                                                                 \
    EACH(archive_entry_set_filetype)                                                                         \
    EACH(archive_entry_set_gid)                                                                              \
    EACH(archive_entry_set_mode)                                                                             \
    EACH(archive_entry_set_mtime)                                                                            \
    EACH(archive_entry_set_perm)                                                                             \
    EACH(archive_entry_set_size)                                                                             \
    EACH(archive_entry_set_uid)                                                                              \
    EACH(archive_entry_size)                                                                                 \
    EACH(archive_entry_sparse_count)                                                                         \
    EACH(archive_entry_symlink)                                                                              \
    EACH(archive_entry_uid)                                                                                  \
    EACH(archive_entry_xattr_count)                                                                          \
    EACH(archive_entry_xattr_next)                                                                           \
    EACH(archive_entry_xattr_reset)                                                                          \
    EACH(archive_errno)                                                                                      \
    EACH(archive_error_string)                                                                               \
    EACH(archive_filter_bytes)                                                                               \
    EACH(archive_format)                                                                                     \
    EACH(archive_read_data)                                                                                  \
    EACH(archive_read_data_block)                                                                            \
    EACH(archive_read_free)                                                                                  \
    EACH(archive_read_new)                                                                                   \
    EACH(archive_read_next_header)                                                                           \
    EACH(archive_read_open)                                                                                  \
    EACH(archive_read_open_fd)                                                                               \
    EACH(archive_read_support_filter_bzip2)                                                                  \
    EACH(archive_read_support_filter_gzip)                                                                   \
    EACH(archive_read_support_filter_xz)                                                                     \
    EACH(archive_read_support_filter_zstd)                                                                   \
    EACH(archive_read_support_format_empty)                                                                  \
    EACH(archive_read_support_format_raw)                                                                    \
    EACH(archive_read_support_format_tar)                                                                    \
    EACH(archive_read_support_format_zip_seekable)                                                           \
    EACH(archive_set_error)                                                                                  \
    EACH(archive_write_add_filter_gzip)                                                                      \
    EACH(archive_write_add_filter_zstd)                                                                      \
    EACH(archive_write_close)                                                                                \
    EACH(archive_write_data)                                                                                 \
    EACH(archive_write_fail)                                                                                 \
    EACH(archive_write_free)                                                                                 \
    EACH(archive_write_header)                                                                               \
    EACH(archive_write_new)                                                                                  \
    EACH(archive_write_open2)                                                                                \
    EACH(archive_write_open_fd)                                                                              \
    EACH(archive_write_set_bytes_in_last_block)                                                              \
    EACH(archive_write_set_bytes_per_block)                                                                  \
    EACH(archive_write_set_format_gnutar)                                                                    \
    EACH(archive_write_set_format_option)                                                                    \
    EACH(archive_write_set_format_pax)                                                                       \
    EACH(archive_write_set_format_raw)                                                                       \
    EACH(archive_write_set_format_zip)                                                                       \
    EACH(archive_write_set_options)

WF_LIBARCHIVE_FUNCTIONS(WF_DECLARE_SHARED)

/* Must have succeeded before any of those functions is called. */
WF_MUST_USE int wf_libarchive_load(wf_error *err);

/* Gives this thread a UTF-8 locale, and returns the one that it had, or 0 if nothing has changed. libarchive
 * reads and writes the names of a zip archive in the thread's encoding. */
locale_t wf_enter_utf8_locale(void);
/* Gives the thread back the locale that wf_enter_utf8_locale returned. */
void wf_leave_utf8_locale(const locale_t *before);
#define WF_AUTO_LOCALE __attribute__((cleanup(wf_leave_utf8_locale), unused))

/* warm_record.h: what is stored of a cell's last warm run, and the machine that this has left.
 *
 * A machine is a job's folder and its layers. It stays where its run had it, as a failed job's does, until a
 * later warm run moves it to its own. That rename is what keeps two runs from sharing one. docs/storage.md
 * gives the format. */
#pragma once

#include "base/stop.h"
#include "store/store.h"

/* Gives the path of the record of the cell that a text identifies. */
const char *wf_warm_record_path(wf_arena *arena, const wf_store *store, const char *identity);
/* Reads a record. Gives NULL if it is missing, damaged or of another format. */
const wf_value *wf_warm_record_load(wf_arena *arena, const char *path);
/* Adds the format to a record and writes it, unless a newer wfrun has written one there. */
WF_MUST_USE int wf_warm_record_save(wf_arena *arena, const char *path, wf_value *record, wf_error *err);
/* Removes the records whose runs are gone, or with `all` every one. */
void wf_warm_records_collect(const wf_store *store, bool all);

/* Moves a machine, whose WF_KEPT_LOCK the caller holds, to the job folder `to`. It then is no kept job. */
WF_MUST_USE int wf_machine_move(const wf_store *store, const char *from, const char *to, const wf_stop *stop,
                                wf_error *err);

/* only_tests.h: which jobs --test leaves to run. */
#pragma once

#include "api/api.h"

/* Under --test, narrows the selection of a request that has its workflow to the jobs that have test reports,
 * and in a rerun to those that had these tests. Fails if there is no such job. */
WF_MUST_USE int wf_request_select_test_jobs(wf_request *request, wf_error *err);

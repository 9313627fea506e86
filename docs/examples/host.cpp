// Runs a workflow from an event loop of ours, with a primitive and a secret, and reads its output.
//   c++ host.cpp $(pkg-config --cflags --libs wfrun) -o host && ./host
#include <iostream>
#include <memory>
#include <poll.h>
#include <stdexcept>
#include <string>
#include <wfrun.h>

static const char *const workflow = R"(
local wf = require("wfrun")
local function hello(ctx) ctx:output("text", ctx:greet({ name = "world", key = ctx.secrets.KEY })) end
local job = wf.job("hello", {
  outputs = { text = "${{ steps.hello.outputs.text }}" },
  steps = { wf.step({ id = "hello", run = hello }) },
})
return wf.workflow({ outputs = { text = "${{ jobs.hello.outputs.text }}" }, jobs = { job } })
)";

static std::string text_at(const wf_value *object, const char *key)
{
    return wf_value_text(wf_value_get(object, key));
}

// No exception may leave a callback.
static int greet(wf_call *call, void *, wf_error *err)
try {
    if (text_at(wf_call_input(call), "key") != "open sesame")
        throw std::runtime_error("the key is wrong");
    std::string text = "hello, " + text_at(wf_call_input(call), "name");
    return wf_call_return_text(call, text.data(), text.size(), err);
} catch (const std::exception &failure) {
    snprintf(err->message, sizeof err->message, "%s", failure.what());
    return WF_EINVAL;
}

int main()
try {
    wf_error err;
    auto check = [&err](int status) {
        if (status != WF_OK)
            throw std::runtime_error(err.message);
    };
    const char *const secrets[] = {"KEY", nullptr};
    wf_options options{};
    options.version = WF_OPTIONS_VERSION;
    options.text = workflow;
    options.secrets = secrets;
    options.on_secret = [](const char **value, const char *, void *, wf_error *) {
        *value = "open sesame";
        return 0;
    };

    wf_engine *engine;
    check(wf_engine_new(&engine, nullptr, &err));
    std::unique_ptr<wf_engine, decltype(&wf_engine_free)> engine_owner(engine, wf_engine_free);
    check(wf_engine_add_primitive(engine, "greet", greet, nullptr, &err));

    wf_run *run;
    check(wf_run_new(&run, engine, "hello.lua", &options, &err));
    std::unique_ptr<wf_run, decltype(&wf_run_free)> run_owner(run, wf_run_free);
    check(wf_run_start(run, &err));
    wf_verdict verdict = WF_RUNNING;
    while (verdict == WF_RUNNING) {
        pollfd ready{wf_run_fd(run), POLLIN, 0};
        poll(&ready, 1, -1);
        check(wf_run_dispatch(&verdict, run, 0, &err));
    }

    wf_value *result;
    check(wf_run_result(&result, run, &err));
    std::unique_ptr<wf_value, decltype(&wf_value_free)> result_owner(result, wf_value_free);
    std::cout << text_at(wf_value_get(result, "outputs"), "text") << '\n';
    return verdict == WF_PASSED ? 0 : 1;
} catch (const std::exception &failure) {
    std::cerr << "host: " << failure.what() << '\n';
    return 1;
}

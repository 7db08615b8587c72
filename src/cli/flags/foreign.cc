#include <initializer_list>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "cli/flag_values.h"
#include "cli/flags/groups.h"

namespace lockstep {
namespace {

using Names = std::initializer_list<const char*>;

auto Notice(const char* name, const char* reason) {
  return [=](const auto& /*value*/) { LogInfo("{} has no effect: {}.", name, reason); };
}

void AddIdleFlags(FlagSet& flags) {
  const auto idle = [&](const char* reason, Names with_value, Names toggles) {
    for (const char* name : with_value) flags.Value(name, "", "", Notice(name, reason));
    for (const char* name : toggles) flags.Toggle(name, "", Notice(name, reason));
  };
  constexpr const char* kNoGraphs = "nothing is compiled or captured at run time";
  idle(kNoGraphs, {"--compilation-config", "--optimization-level", "--max-cudagraph-capture-size"},
       {"--enforce-eager"});
  flags.Values("--cudagraph-capture-sizes", "", "", Notice("--cudagraph-capture-sizes", kNoGraphs));
  idle("each operation has one implementation",
       {"--attention-backend", "--attention-config", "--gdn-prefill-backend", "--moe-backend",
        "--mamba-backend", "--mamba-cache-mode", "--model-impl", "--tokenizer-mode",
        "--prefix-caching-hash-algo"},
       {});
  idle("ranks are always worker processes, and each has a share of every matrix",
       {"--distributed-executor-backend", "--api-server-count"},
       {"--disable-custom-all-reduce", "--enable-expert-parallel"});
  idle("nothing is swapped or offloaded", {"--swap-space", "--cpu-offload-gb"}, {});
  idle("only text is served", {"--limit-mm-per-prompt"}, {"--language-model-only"});
  idle("a model's code is never run", {}, {"--trust-remote-code"});
  idle("there are no documentation pages", {}, {"--disable-fastapi-docs"});
  idle("prompts are never logged", {"--max-log-len"}, {"--disable-log-requests"});
}

void AddRefusals(FlagSet& flags) {
  const auto refuse = [&](const char* advice, Names names) {
    for (const char* name : names) flags.Refuse(name, advice);
  };
  refuse("The server speaks plain HTTP. End TLS in a proxy in front of it, with --host 127.0.0.1.",
         {"--ssl-keyfile", "--ssl-certfile", "--ssl-ca-certs", "--ssl-cert-reqs", "--ssl-ciphers",
          "--enable-ssl-refresh"});
  refuse("It names Python code, which this server cannot run.",
         {"--middleware", "--logits-processors", "--tool-parser-plugin",
          "--reasoning-parser-plugin", "--scheduler-cls"});
  refuse("Merge the adapter into the model, and serve that.", {"--enable-lora", "--lora-modules"});
  refuse("The KV cache stays within one server.", {"--kv-transfer-config"});
  refuse("A proxy in front of the server can do this.",
         {"--uds", "--root-path", "--allowed-origins", "--allowed-methods", "--allowed-headers",
          "--allow-credentials"});
  refuse("Give each request a `seed`; every reply reports the one that it used.", {"--seed"});
  refuse("Give the flags on the command line.", {"--config"});
}

}  // namespace

void AddForeignFlags(FlagSet& flags) {
  flags.Group("");
  AddIdleFlags(flags);
  AddRefusals(flags);
}

}  // namespace lockstep

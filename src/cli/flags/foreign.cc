#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

using Names = std::initializer_list<const char*>;

struct IdleFlags {
  const char* reason;
  Names with_value;
  Names toggles;
  Names with_values;
};

void Ignore(FlagSet& flags, const IdleFlags& idle) {
  for (const char* name : idle.with_value) flags.Ignore(name, FlagSet::Kind::kValue, idle.reason);
  for (const char* name : idle.toggles) flags.Ignore(name, FlagSet::Kind::kToggle, idle.reason);
  for (const char* name : idle.with_values) flags.Ignore(name, FlagSet::Kind::kValues, idle.reason);
}

void AddIdleComputeFlags(FlagSet& flags) {
  Ignore(flags, {"nothing is compiled at run time, and graphs size themselves",
                 {"--optimization-level", "--max-cudagraph-capture-size",
                  "--max-seq-len-to-capture", "--performance-mode"},
                 {"--cudagraph-metrics"},
                 {"--cudagraph-capture-sizes", "--cuda-graph-sizes"}});
  Ignore(flags, {"each operation has one implementation",
                 {"--attention-backend", "--attention-config", "--gdn-prefill-backend",
                  "--moe-backend", "--mamba-backend", "--linear-backend", "--kernel-config",
                  "--all2all-backend", "--model-impl", "--tokenizer-mode",
                  "--guided-decoding-backend", "--prefix-caching-hash-algo"},
                 {"--enable-flashinfer-autotune", "--disable-cascade-attn",
                  "--disable-custom-all-reduce", "--disable-hybrid-kv-cache-manager"}});
  Ignore(flags, {"recurrent state is float32, and its snapshots place themselves",
                 {"--mamba-cache-mode", "--mamba-cache-dtype", "--mamba-ssm-cache-dtype",
                  "--mamba-block-size"}});
  Ignore(flags, {"there is one front end, and one way to split a model",
                 {"--distributed-executor-backend", "--api-server-count",
                  "--decode-context-parallel-size", "--prefill-context-parallel-size"},
                 {"--enable-expert-parallel", "--enable-eplb", "--enable-dbo"}});
  Ignore(flags, {"prefill is sized by the clock",
                 {"--max-num-partial-prefills", "--max-long-partial-prefills"}});
  Ignore(flags,
         {"nothing is swapped or offloaded",
          {"--swap-space", "--cpu-offload-gb", "--kv-offloading-size", "--kv-offloading-backend"}});
}

void AddIdleServingFlags(FlagSet& flags) {
  Ignore(flags, {"there is one loader",
                 {"--safetensors-load-strategy", "--model-loader-extra-config",
                  "--max-parallel-loading-workers"},
                 {"--use-tqdm-on-load"},
                 {"--ignore-patterns"}});
  Ignore(flags, {"only text is served",
                 {"--limit-mm-per-prompt", "--mm-processor-kwargs", "--mm-processor-cache-gb",
                  "--mm-processor-cache-type", "--mm-encoder-tp-mode", "--media-io-kwargs",
                  "--allowed-local-media-path"},
                 {"--language-model-only", "--skip-mm-profiling", "--disable-chunked-mm-input"},
                 {"--allowed-media-domains"}});
  Ignore(flags, {"/load always answers", {}, {"--enable-server-load-tracking"}});
  Ignore(flags, {"a model's code is never run", {"--code-revision"}, {"--trust-remote-code"}});
  Ignore(flags, {"there are no documentation pages",
                 {},
                 {"--disable-fastapi-docs", "--enable-offline-docs"}});
  Ignore(flags, {"headers have one limit, of 32 KiB",
                 {"--h11-max-incomplete-event-size", "--h11-max-header-count"}});
  Ignore(flags, {"logs and metrics have one form",
                 {"--log-config-file", "--show-hidden-metrics-for-version"},
                 {"--log-error-stack", "--aggregate-engine-logging", "--kv-cache-metrics",
                  "--enable-mfu-metrics"}});
}

// Flags that are harmless at vLLM's default, which scripts often spell out.
void AddRestrictedFlags(FlagSet& flags) {
  const auto only = [&](const char* name, const std::vector<std::string>& values) {
    const std::string list = fmt::to_string(fmt::join(values, " or "));
    flags.Value(name, "VALUE", "Only " + list, [=](Text text) {
      if (std::ranges::count(values, text) == 0) throw Error("only {} is supported.", list);
    });
  };
  only("--runner", {"auto", "generate"});
  only("--task", {"auto", "generate"});
  only("--convert", {"auto", "none"});
  only("--config-format", {"auto", "hf"});
}

void AddRefusals(FlagSet& flags) {
  const auto refuse = [&](const char* advice, Names names) {
    for (const char* name : names) flags.Refuse(name, advice);
  };
  refuse("It names Python code, which this server cannot run.",
         {"--middleware", "--logits-processors", "--tool-parser-plugin",
          "--reasoning-parser-plugin", "--scheduler-cls", "--worker-cls", "--worker-extension-cls",
          "--io-processor-plugin", "--tool-server"});
  refuse("Merge the adapter into the model, and serve that.",
         {"--enable-lora", "--lora-modules", "--max-loras", "--max-lora-rank", "--max-cpu-loras"});
  refuse("The KV cache stays within one server.", {"--kv-transfer-config", "--kv-events-config"});
  refuse("Scales that follow the traffic would make one reply depend on another.",
         {"--calculate-kv-scales"});
  refuse("The checkpoint's config decides this; see --hf-overrides.",
         {"--disable-sliding-window", "--hf-config-path"});
  refuse("Send token ids as the prompt, and ask for return_token_ids.",
         {"--skip-tokenizer-init", "--tokens-only", "--enable-prompt-embeds"});
  refuse("Stop the server to free its memory.", {"--enable-sleep-mode"});
  refuse("There are no traces and no log of replies. A proxy can keep those.",
         {"--otlp-traces-endpoint", "--collect-detailed-traces", "--enable-log-outputs"});
  refuse("Choose a --reasoning-parser, which knows its markers.", {"--reasoning-config"});
}

}  // namespace

void AddForeignFlags(FlagSet& flags) {
  flags.Group("");
  AddRestrictedFlags(flags);
  AddIdleComputeFlags(flags);
  AddIdleServingFlags(flags);
  AddRefusals(flags);
}

}  // namespace lockstep

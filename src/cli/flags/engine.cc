#include <memory>

#include "base/json.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

void AddSpeculationFlags(FlagSet& flags, SpeculativeConfig& speculation) {
  const auto config = std::make_shared<Json>();
  flags.Value("--speculative-config", "JSON",
              R"('{"num_speculative_tokens": 0}' turns speculation off (also -sc))",
              [config](Text text) { *config = *ReadObject(text); });
  const auto shortcut = [&](const char* name, const char* type, const char* key, auto read) {
    flags.Value(name, type, fmt::format("Its key \"{}\"", key), [=](Text text) {
      if (config->contains(key)) throw Error("--speculative-config gives \"{}\" too.", key);
      (*config)[key] = read(text);
    });
  };
  shortcut("--spec-method", "NAME", "method", std::identity());
  shortcut("--spec-model", "MODEL", "model", std::identity());
  shortcut("--spec-tokens", "N", "num_speculative_tokens", [](Text n) { return ReadInt(n, 0); });
  const auto parse = [config, &speculation] {
    if (!config->is_null()) speculation = ParseSpeculativeConfig(*config);
  };
  flags.Then(parse, {"--speculative-config"});
}

}  // namespace

void AddMemoryFlags(FlagSet& flags, ServiceOptions& options) {
  ExecutorOptions& executor = options.executor;
  flags.Group("Memory");
  flags.Value("--max-model-len", "SIZE", "Tokens of prompt and reply (default: auto)",
              [&](Text text) {
                if (text != "auto" && text != "-1") executor.max_model_len = ReadTokenCount(text);
              });
  flags.Value("--gpu-memory-utilization", "SHARE", "Of the memory, RAM on a CPU (default: 0.9)",
              [&](Text text) { executor.memory_utilization = ReadShare(text); });
  flags.SetAlias("--gpu-memory-utilization", "--device-memory-utilization");
  flags.Value("--kv-cache-memory-bytes", "SIZE", "The KV cache in bytes; overrides the share",
              [&](Text text) { executor.kv_cache_bytes = ReadSize(text, std::int64_t{1} << 50); });
  flags.Value("--num-gpu-blocks-override", "N", "The KV cache in blocks; overrides both",
              [&](Text text) { executor.blocks = ReadInt(text, 1); });
  flags.Value("--block-size", "N", "Tokens in a block (default: 16)",
              [&](Text text) { executor.block_size = ReadInt(text, 1, 1 << 16); });
  flags.Toggle("--enable-prefix-caching", "Share the KV of common prefixes (default: on)",
               [&](bool on) { options.enable_prefix_caching = on; });
}

void AddSchedulingFlags(FlagSet& flags, ServiceOptions& options) {
  ExecutorOptions& executor = options.executor;
  flags.Group("Speed");
  AddSpeculationFlags(flags, options.speculation);
  flags.Value("--threads", "N", "Compute threads (default: the usable cores)",
              [&](Text text) { executor.threads = ReadInt(text, 1, 4096); });
  flags.Value("--max-num-seqs", "N", "Requests in one step (default: 256 to 1024, by device)",
              [&](Text text) { executor.max_num_seqs = ReadInt(text, 1); });
  flags.Value("--max-num-batched-tokens", "SIZE",
              "Tokens in one step (default: 2048 to 16384, by device)",
              [&](Text text) { executor.max_batch_tokens = ReadTokenCount(text); });
  flags.Value("--long-prefill-token-threshold", "N",
              "Tokens of one prompt in one step (default: 0, no limit)",
              [&](Text text) { options.long_prefill_token_threshold = ReadInt(text, 0); });
  flags.Toggle("--async-scheduling", "Do the engine's own work while the device runs (default: on)",
               [&](bool on) { options.async_scheduling = on; });
  flags.Toggle("--enable-chunked-prefill", "Always on", [](bool on) {
    if (!on) LogWarning("--enable-chunked-prefill stays on. It does not change any reply.");
  });
}

}  // namespace lockstep

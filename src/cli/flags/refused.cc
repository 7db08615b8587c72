#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// Flags that are harmless at vLLM's default, which scripts often spell out.
void AddRestrictedFlags(FlagSet& flags) {
  const auto only = [&](const char* name, const std::vector<std::string>& values,
                        const char* advice) {
    const std::string list = fmt::to_string(fmt::join(values, " or "));
    flags.Value(name, "VALUE", "Only " + list, [=](Text text) {
      if (std::ranges::count(values, text) == 0)
        throw Error("only {} is supported. {}", list, advice);
    });
  };
  const char* const generates = "This server only generates text.";
  only("--runner", {"auto", "generate"}, generates);
  only("--task", {"auto", "generate"}, generates);
  only("--convert", {"auto", "none"}, generates);
}

}  // namespace

void AddRefusedFlags(FlagSet& flags) {
  flags.Group("");
  AddRestrictedFlags(flags);
  const auto refuse = [&](const char* advice, std::initializer_list<const char*> names) {
    for (const char* name : names) flags.Refuse(name, advice);
  };
  refuse("It names Python code, which this server cannot run.",
         {"--middleware", "--logits-processors", "--scheduler-cls", "--worker-cls",
          "--worker-extension-cls", "--io-processor-plugin", "--model-class-overrides",
          "--tool-server"});
  refuse("Merge the adapter into the model, and serve that.",
         {"--enable-lora", "--lora-modules", "--default-mm-loras"});
  refuse("Each server computes whole requests, and keeps its caches to itself.",
         {"--kv-transfer-config", "--ec-transfer-config", "--mm-encoder-only"});
  refuse("Scales that follow the traffic would make one reply depend on another.",
         {"--calculate-kv-scales"});
  refuse("The checkpoint's config decides this; see --hf-overrides.",
         {"--disable-sliding-window", "--hf-config-path"});
  refuse("Send token ids to /inference/v1/generate.",
         {"--skip-tokenizer-init", "--tokens-only", "--enable-prompt-embeds"});
  refuse("Have requests send logit_bias or allowed_token_ids.", {"--masked-token-ids"});
  refuse("To score given tokens, ask for prompt_logprobs.",
         {"--enable-trace-replay", "--return-sampling-mask"});
  refuse("Serve this with vLLM.", {"--watermark-config", "--diffusion-config",
                                   "--enable-return-routed-experts", "--aux-output-config"});
  refuse("A server loads its weights once. Start another for new ones.",
         {"--weight-transfer-config", "--checkpoint-prepare-on-startup"});
  refuse("Use the HTTP API.", {"--grpc", "--grpc-port"});
}

}  // namespace lockstep

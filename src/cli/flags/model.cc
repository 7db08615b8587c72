#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

void ReadQuantization(Text text, ServiceOptions& options) {
  constexpr auto kStoredFormats = std::to_array<std::string_view>({"auto-round",
                                                                   "auto_awq",
                                                                   "auto_gptq",
                                                                   "awq",
                                                                   "awq_marlin",
                                                                   "compressed-tensors",
                                                                   "deepseek_v4_fp8",
                                                                   "fbgemm_fp8",
                                                                   "fp8",
                                                                   "gpt_oss_mxfp4",
                                                                   "gptq",
                                                                   "gptq_marlin",
                                                                   "humming",
                                                                   "inc",
                                                                   "inkling2",
                                                                   "modelopt",
                                                                   "modelopt_fp4",
                                                                   "modelopt_int8",
                                                                   "modelopt_mixed",
                                                                   "modelopt_mxfp8",
                                                                   "moe_wna16",
                                                                   "mxfp4",
                                                                   "quark",
                                                                   "torchao",
                                                                   "w4afp8"});
  if (text == "None") return;
  if (std::ranges::count(kStoredFormats, text) > 0) options.stored_format = text;
  if (options.stored_format && text != "fp8") return;
  options.executor.quantization = ReadChoice<Quantization>(
      text,
      {{"int8", Quantization::kInt8}, {"int4", Quantization::kInt4}, {"fp8", Quantization::kFp8}});
}

// Whether the weights are random. vLLM's other names choose among readers of the same files.
bool ReadLoadFormat(Text text) {
  return ReadChoice<bool>(text, {{"auto", false},
                                 {"dummy", true},
                                 {"safetensors", false},
                                 {"fastsafetensors", false},
                                 {"instanttensor", false},
                                 {"runai_streamer", false},
                                 {"hf", false},
                                 {"mistral", false},
                                 {"pt", false}});
}

// A config and its weights come from one layout, which either flag may choose.
void ChooseLayout(Text text, ModelLayout& layout) {
  if (text != "hf" && text != "mistral") return;
  const ModelLayout chosen = text == "hf" ? ModelLayout::kTransformers : ModelLayout::kMistral;
  if (layout != ModelLayout::kAuto && layout != chosen) {
    throw Error("--config-format and --load-format name different layouts. Give both the same.");
  }
  layout = chosen;
}

// Activations are never quantised, so a config that speaks of nothing else changes no weight.
void ReadQuantizationConfig(Text text) {
  const auto config = ReadObject(text);
  for (const auto& [layers, rule] : config->items()) {
    if (rule.empty() || (rule.is_object() && rule.size() == 1 && rule.contains("activation")))
      continue;
    throw Error(
        "\"{}\" may set only \"activation\". To quantise weights while loading, pass -q with int8, "
        "int4 or fp8.",
        layers);
  }
  LogInfo("--quantization-config has no effect: activations are not quantised.");
}

void RequireOneCacheType(const ExecutorOptions& executor) {
  const auto type = executor.kv_cache_dtype;
  if (type == DType::kFloat8E4M3 || type == DType::kFloat8E5M2) {
    throw Error("all layers have one type of KV cache. Leave out this flag or --kv-cache-dtype.");
  }
  LogInfo("--kv-cache-dtype-skip-layers has no effect: all layers have one type of KV cache.");
}

void AddOverrideFlags(FlagSet& flags, std::string& overrides) {
  flags.Value("--hf-overrides", "JSON", "Values that replace those of config.json",
              [&](Text text) { overrides = DumpJson(*ReadObject(text)); });
  flags.Group("");
  const auto older = [&](const char* name, const char* type, const char* key) {
    flags.Value(name, type, fmt::format("The older way to override \"{}\"", key),
                [&overrides, key](Text text) {
                  Json all = overrides.empty() ? Json::object() : ParseJson(overrides);
                  all[key] = ParseJson(text);
                  overrides = DumpJson(all);
                });
  };
  older("--rope-scaling", "JSON", "rope_scaling");
  older("--rope-theta", "NUMBER", "rope_theta");
}

}  // namespace

void AddModelFlags(FlagSet& flags, ServiceOptions& options) {
  flags.Group("Model");
  flags.Value("--model", "MODEL", "The same as the positional argument",
              [&](Text text) { options.model = text; });
  flags.Value("MODEL", "", fmt::format("A folder or a hub id (default: {})", kDefaultModel),
              [&](Text text) { options.model = text; });
  flags.Value("--tokenizer", "MODEL", "Where the tokenizer is, if not with the model",
              [&](Text text) { options.tokenizer = text; });
  flags.Value("--revision", "NAME", "A branch, tag or commit of the hub model (default: main)",
              [&](Text text) { options.hub.revision = text; });
  flags.Value("--download-dir", "FOLDER", "The hub cache (default: Hugging Face's)",
              [&](Text text) { options.hub.cache = text; });
  flags.Value("--hf-token", "TOKEN", "For gated models (default: $HF_TOKEN)", [&](Text text) {
    if (text != "True") options.hub.token = text;  // That means the saved one.
  });
  flags.SetSecret("--hf-token");
  flags.Value("--load-format", "NAME", "auto, mistral, or dummy for random weights",
              [&](Text text) {
                options.executor.dummy_weights = ReadLoadFormat(text);
                ChooseLayout(text, options.hub.layout);
              });
  flags.Value("--config-format", "NAME", "auto, hf (config.json) or mistral (params.json)",
              [&](Text text) {
                if (ReadChoice<bool>(text, {{"auto", false}, {"hf", true}, {"mistral", true}})) {
                  ChooseLayout(text, options.hub.layout);
                }
              });
  flags.Group("");
  flags.Value("--tokenizer-revision", "NAME", "Only the one that applies anyway", [&](Text text) {
    const bool apart = options.tokenizer && *options.tokenizer != options.model;
    const std::string used = apart ? HubOptions{}.revision : options.hub.revision;
    if (text == used) return;
    throw Error("only \"{}\" is supported here. Give another as a folder, with --tokenizer.", used);
  });
}

void AddNumericFlags(FlagSet& flags, ServiceOptions& options) {
  ExecutorOptions& executor = options.executor;
  flags.Group("Numeric settings, which can change a reply");
  flags.Value("--dtype", "NAME", "auto, bfloat16, float16 or float32", [&](Text text) {
    executor.dtype = ReadChoice<std::optional<DType>>(text, {{"auto", std::nullopt},
                                                             {"bfloat16", DType::kBFloat16},
                                                             {"float16", DType::kFloat16},
                                                             {"half", DType::kFloat16},
                                                             {"float32", DType::kFloat32},
                                                             {"float", DType::kFloat32}});
  });
  flags.Value("--numerics", "NAME", "native (a GPU's tensor cores) or portable (the CPU's bits)",
              [&](Text text) {
                executor.arithmetic = ReadChoice<std::optional<Arithmetic>>(
                    text, {{"native", std::nullopt}, {"portable", Arithmetic::kPortable}});
              });
  flags.Value("--quantization", "NAME", "int8, int4 or fp8: quantise while loading (also -q)",
              [&](Text text) { ReadQuantization(text, options); });
  flags.Value("--kv-cache-dtype", "NAME", "auto, bfloat16, float16, fp8 (fp8_e4m3) or fp8_e5m2",
              [&](Text text) {
                executor.kv_cache_dtype =
                    ReadChoice<std::optional<DType>>(text, {{"auto", std::nullopt},
                                                            {"bfloat16", DType::kBFloat16},
                                                            {"float16", DType::kFloat16},
                                                            {"fp8", DType::kFloat8E4M3},
                                                            {"fp8_e4m3", DType::kFloat8E4M3},
                                                            {"fp8_e5m2", DType::kFloat8E5M2}});
              });
  AddOverrideFlags(flags, executor.hf_overrides);
  flags.Value("--quantization-config", "JSON", "Only the types of activations, without effect",
              ReadQuantizationConfig);
  flags.Values("--kv-cache-dtype-skip-layers", "LAYER", "Only without an fp8 KV cache",
               [&](const auto& /*layers*/) { RequireOneCacheType(executor); });
}

}  // namespace lockstep

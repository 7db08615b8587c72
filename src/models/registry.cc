#include "models/registry.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view class_name;  // What its entries in "architectures" begin with.
  Blueprint (*describe)(const Config& config) = nullptr;
  bool reads_layer_configs = false;  // Whether it honours "per_layer_config".
  // Whether vLLM applies the generation config's "suppress_tokens" to its logits.
  bool suppresses_tokens = false;
};

constexpr std::array kFamilies{
    Family{"llama", "Llama", DescribeLlama},
    Family{"mistral", "Mistral", DescribeMistral},
    Family{"ministral", "Ministral", DescribeMistral},
    Family{"ministral3", "Ministral3", DescribeMinistral3},
    Family{"phi3", "Phi3", DescribePhi3},
    Family{"granite", "Granite", DescribeGranite},
    Family{"granitemoehybrid", "GraniteMoeHybrid", DescribeGranite4},
    Family{"mellum", "Mellum", DescribeMellum},
    Family{"muse_glimmer_text", "MuseGlimmer", DescribeMuseGlimmer},
    Family{"seed_oss", "SeedOss", DescribeSeedOss},
    Family{"qwen2_5_vl_text", "Qwen2_5_VL", DescribeQwen25Vl},
    Family{"qwen3_vl_text", "Qwen3VL", DescribeQwen3Vl},
    Family{"qwen3_vl_moe_text", "Qwen3VLMoe", DescribeQwen3VlMoe},
    Family{"qwen2", "Qwen2", DescribeQwen2},
    Family{"qwen3", "Qwen3", DescribeQwen3},
    Family{"qwen3_moe", "Qwen3Moe", DescribeQwen3Moe},
    Family{"qwen3_next", "Qwen3Next", DescribeQwen3Next},
    Family{"qwen3_5_text", "Qwen3_5", DescribeQwen35},
    Family{"qwen3_5_moe_text", "Qwen3_5Moe", DescribeQwen35Moe},
    Family{"lfm2", "Lfm2", DescribeLfm2},
    Family{"lfm2_moe", "Lfm2Moe", DescribeLfm2Moe},
    Family{"nemotron_h", "NemotronH", DescribeNemotronH},
    Family{"glm4_moe", "Glm4Moe", DescribeGlm4Moe},
    Family{"glm4v_moe_text", "Glm4vMoe", DescribeGlm4vMoe},
    Family{"hy_v3", "HYV3", DescribeHyV3},
    Family{"laguna", "Laguna", DescribeLaguna},
    Family{"minicpm5_moe", "MiniCPM5Moe", DescribeMinicpm5Moe},
    Family{"minimax_m2", "MiniMaxM2", DescribeMinimaxM2},
    Family{"qwen4_text", "Qwen4", DescribeQwen4},
    Family{"qwen4_moe_text", "Qwen4Moe", DescribeQwen4Moe},
    Family{"qwen4_exp_text", "Qwen4Exp", DescribeQwen4Exp},
    Family{"deepseek_v3", "DeepseekV3", DescribeDeepSeekV3},
    Family{"deepseek_v32", "DeepseekV32", DescribeDeepSeekV32},
    Family{"kimi_k2", "DeepseekV3", DescribeDeepSeekV3},
    Family{"glm4_moe_lite", "Glm4MoeLite", DescribeGlm4MoeLite},
    Family{"glm_moe_dsa", "GlmMoeDsa", DescribeGlmMoeDsa},
    Family{"mistral4", "Mistral4", DescribeMistral4},
    Family{"gpt_oss", "GptOss", DescribeGptOss},
    Family{"gemma3_text", "Gemma3", DescribeGemma3},
    Family{"gemma4_text", "Gemma4", DescribeGemma4, true, true},
    Family{"gemma4_unified_text", "Gemma4Unified", DescribeGemma4Unified, true, true},
};

// A multimodal checkpoint, of which only the language model in "text_config" runs.
struct Wrapper {
  std::string_view model_type;
  std::string_view class_name;
  std::string_view text_type;  // The language model's family, unless its config names one.
};

constexpr std::array kWrappers{
    Wrapper{"mistral3", "Mistral3", "mistral"},
    Wrapper{"muse_glimmer", "MuseGlimmer", "muse_glimmer_text"},
    Wrapper{"qwen2_5_vl", "Qwen2_5_VL", "qwen2_5_vl_text"},
    Wrapper{"qwen3_vl", "Qwen3VL", "qwen3_vl_text"},
    Wrapper{"qwen3_vl_moe", "Qwen3VLMoe", "qwen3_vl_moe_text"},
    Wrapper{"lfm2_vl", "Lfm2Vl", "lfm2"},
    Wrapper{"nemotron_h_omni", "NemotronH", "nemotron_h"},
    Wrapper{"NemotronH_Nano_VL_V2", "NemotronH", "nemotron_h"},
    Wrapper{"NemotronH_Nano_Omni_Reasoning_V3", "NemotronH", "nemotron_h"},
    Wrapper{"NemotronH_Super_Omni_Reasoning_V3", "NemotronH", "nemotron_h"},
    Wrapper{"NemotronH_Omni_Reasoning_V3", "NemotronH", "nemotron_h"},
    Wrapper{"glm4v_moe", "Glm4vMoe", "glm4v_moe_text"},
    Wrapper{"qwen3_5", "Qwen3_5", "qwen3_5_text"},
    Wrapper{"qwen4", "Qwen4", "qwen4_text"},
    Wrapper{"qwen4_moe", "Qwen4Moe", "qwen4_moe_text"},
    Wrapper{"qwen4_exp", "Qwen4Exp", "qwen4_exp_text"},
    Wrapper{"kimi_k25", "KimiK25", "kimi_k2"},
    Wrapper{"qwen3_5_moe", "Qwen3_5Moe", "qwen3_5_moe_text"},
    Wrapper{"gemma3", "Gemma3", "gemma3_text"},
    Wrapper{"gemma4", "Gemma4", "gemma4_text"},
    Wrapper{"gemma4_unified", "Gemma4Unified", "gemma4_unified_text"},
};

template <typename Entry, std::size_t kSize>
const Entry* FindType(const std::array<Entry, kSize>& entries, std::string_view model_type) {
  const auto found = std::ranges::find(entries, model_type, &Entry::model_type);
  return found == entries.end() ? nullptr : &*found;
}

[[noreturn]] void RefuseType(const Config& config) {
  std::set<std::string_view> types;
  for (const Family& family : kFamilies) types.insert(family.model_type);
  for (const Wrapper& wrapper : kWrappers) types.insert(wrapper.model_type);
  config.Refuse("model_type", fmt::format("the supported types are {}", fmt::join(types, ", ")));
}

// `text` looks in "text_config" first, and then in the wrapper's own keys.
const Family& FindLanguageModel(const Config& text, const Wrapper& wrapper) {
  const std::string type = text.Text("model_type");
  // GLM-4.5V's configs name the type after the class, as "Glm4vMoe_text".
  const bool usual =
      type == wrapper.model_type || type == fmt::format("{}_text", wrapper.class_name);
  const Family* family = FindType(kFamilies, usual ? wrapper.text_type : std::string_view(type));
  if (family == nullptr) RefuseType(text);
  return *family;
}

std::optional<DType> ReadDType(const Config& config) {
  const std::string_view key = config.Spelling({"dtype", "torch_dtype"});
  const std::optional<std::string> name = config.FindText(key);
  if (!name) return std::nullopt;
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    if (*name == NameOf(dtype)) return dtype;
  }
  config.Refuse(key, "only bfloat16, float16 and float32 are supported");
}

Json ParseOverrides(std::string_view text) {
  try {
    return text.empty() ? Json::object() : ParseJson(text);
  } catch (const Error& error) {
    throw ConfigError("--hf-overrides is not JSON: {}", error.what());
  }
}

}  // namespace

Architecture ReadArchitecture(const Checkpoint& checkpoint, std::string_view overrides) {
  checkpoint.RefuseAdapter();
  const Config whole = checkpoint.ReadConfig().Overridden(ParseOverrides(overrides));
  const std::string type = whole.Text("model_type");
  const Config text = whole.Within("text_config");
  const Wrapper* wrapper = FindType(kWrappers, type);
  const Family* family = wrapper ? &FindLanguageModel(text, *wrapper) : FindType(kFamilies, type);
  if (family == nullptr) RefuseType(whole);
  RequireFamilyCode(whole, wrapper ? wrapper->class_name : family->class_name);
  RequirePlainDecoder(text);
  if (!family->reads_layer_configs) RefuseLayerConfigs(text);
  Blueprint blueprint = family->describe(text);
  if (wrapper != nullptr) AllowForTowers(text, blueprint);
  if (const auto generation =
          family->suppresses_tokens ? checkpoint.ReadGenerationConfig() : std::nullopt) {
    blueprint.suppressed_tokens =
        generation->FindInts("suppress_tokens", 0, blueprint.vocab_size - 1);
  }
  // The head belongs to the whole model, so the outer config decides where the two disagree.
  blueprint.tied_head = whole.FindFlag("tie_word_embeddings").value_or(blueprint.tied_head);
  return {wrapper ? wrapper->model_type : family->model_type, text, std::move(blueprint),
          checkpoint.ReadQuantization(text), ReadDType(text)};
}

}  // namespace lockstep

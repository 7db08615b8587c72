#include "models/registry.h"

#include <array>
#include <string>
#include <utility>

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
};

constexpr std::array kFamilies{
    Family{"llama", "Llama", DescribeLlama},
    Family{"qwen2", "Qwen2", DescribeQwen2},
    Family{"qwen3", "Qwen3", DescribeQwen3},
    Family{"qwen3_moe", "Qwen3Moe", DescribeQwen3Moe},
    Family{"qwen3_next", "Qwen3Next", DescribeQwen3Next},
    Family{"qwen3_5", "Qwen3_5", DescribeQwen35},
    Family{"qwen3_5_text", "Qwen3_5", DescribeQwen35},
    Family{"qwen3_5_moe", "Qwen3_5Moe", DescribeQwen35Moe},
    Family{"qwen3_5_moe_text", "Qwen3_5Moe", DescribeQwen35Moe},
    Family{"gpt_oss", "GptOss", DescribeGptOss},
    Family{"gemma3_text", "Gemma3", DescribeGemma3},
};

Family FindFamily(const Config& config) {
  const std::string type = config.Text("model_type");
  std::string supported;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", family.model_type);
  }
  config.Refuse("model_type", "the supported types are " + supported);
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
  const Family family = FindFamily(whole);
  const Config text = whole.Within("text_config");
  RequireFamilyCode(whole, family.class_name);
  RequirePlainDecoder(text);
  Blueprint blueprint = family.describe(text);
  // The head belongs to the whole model, so the outer config decides where the two disagree.
  blueprint.tied_head = whole.FindFlag("tie_word_embeddings").value_or(blueprint.tied_head);
  return {family.model_type, text, std::move(blueprint), checkpoint.ReadQuantization(text),
          ReadDType(text)};
}

}  // namespace lockstep

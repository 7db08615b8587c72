#include "models/registry.h"

#include <array>
#include <string>
#include <system_error>

#include "base/error.h"
#include "models/families/families.h"

namespace lockstep {
namespace {

constexpr std::array kFamilies{
    Family{"llama", LoadLlama},
    Family{"qwen2", LoadQwen2},
    Family{"qwen3", LoadQwen3},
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

void RefuseQuantized(const Config& config) {
  if (!config.Has("quantization_config")) return;
  constexpr std::string_view kObjection =
      "checkpoints that are already quantised are not supported. Use the model's 16-bit "
      "checkpoint with --quantization int8 or int4";
  const Config section = config.Within("quantization_config");
  if (section.Has("quant_method")) section.Refuse("quant_method", kObjection);
  config.Refuse("quantization_config", kObjection);
}

}  // namespace

Architecture ReadArchitecture(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    throw ConfigError(
        "{} is missing. Name a folder that holds a Hugging Face checkpoint: config.json and "
        "*.safetensors files.",
        path.string());
  }
  const Config whole = Config::Read(path);
  const Family family = FindFamily(whole);
  const Config text = whole.Within("text_config");
  RefuseQuantized(text);
  return {family, text, ReadDType(text)};
}

}  // namespace lockstep

#include "checkpoint/quantization_config.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <initializer_list>
#include <system_error>
#include <utility>

#include <fmt/format.h>

namespace lockstep {
namespace {

constexpr Encoding kFp8PerTensor{CodeType::kE4M3, ScaleType::kFloat32, kWholeGroup, kWholeGroup};
constexpr Encoding kFp8PerChannel{CodeType::kE4M3, ScaleType::kFloat32, kWholeGroup};

// An absent key stands for the first choice.
std::string ReadChoice(const Config& config, std::string_view key,
                       std::initializer_list<std::string_view> choices) {
  std::string text = config.FindText(key).value_or(std::string(*choices.begin()));
  if (std::ranges::find(choices, text) == choices.end()) {
    config.Refuse(key, fmt::format("the supported values are {}", fmt::join(choices, ", ")));
  }
  return text;
}

int ReadBits(const Config& config, std::string_view key) {
  const int bits = config.Int(key, 1, 64);
  if (bits != 4 && bits != 8) config.Refuse(key, "only 4 and 8 bits are supported");
  return bits;
}

void ReadGroupSize(const Config& config, Encoding& encoding, std::string_view key = "group_size") {
  const int size = config.Int(key, -1, kWholeGroup);
  encoding.group_inputs = size == -1 ? kWholeGroup : size;
  if (!encoding.Supports(kWholeGroup)) {
    config.Refuse(key, "it must be -1, or a power of two from 16 up (32 for FP8)");
  }
}

void ReadBlockSize(const Config& config, std::string_view key, Encoding& encoding) {
  const std::vector<int> sizes = config.FindInts(key, 1, kWholeGroup);
  if (sizes.size() == 2 && std::has_single_bit(static_cast<unsigned>(sizes[0]))) {
    encoding.group_outputs = sizes[0];
    encoding.group_inputs = sizes[1];
    if (encoding.Supports(kWholeGroup)) return;
  }
  config.Refuse(key, "it must be two powers of two, the second from 32 up");
}

// `config` may override some of the settings that gave `encoding`.
Encoding GptqEncoding(const Config& config, Encoding encoding) {
  if (config.Has("bits")) encoding.code_type = IntegerCodes(ReadBits(config, "bits"));
  if (config.Has("group_size")) ReadGroupSize(config, encoding);
  encoding.has_zero_points = !config.FindFlag("sym").value_or(!encoding.has_zero_points);
  encoding.has_input_order = config.FindFlag("desc_act").value_or(encoding.has_input_order);
  return encoding;
}

Encoding CompressedEncoding(const Config& weights) {
  const int bits = ReadBits(weights, "num_bits");
  const bool integers = ReadChoice(weights, "type", {"int", "float"}) == "int";
  if (!integers && bits == 4) {
    const int size = weights.Int("group_size", 1, kWholeGroup);
    if (size != 16 && size != 32) weights.Refuse("group_size", "FP4 needs 16 or 32");
    return size == 16 ? kNvfp4 : kMxfp4;
  }
  Encoding encoding{integers ? IntegerCodes(bits) : CodeType::kE4M3, ScaleType::kBFloat16,
                    kWholeGroup};
  const std::string strategy =
      ReadChoice(weights, "strategy", {"tensor", "channel", "group", "block"});
  if (strategy == "block") {
    ReadBlockSize(weights, "block_structure", encoding);
  } else if (weights.Has("group_size")) {
    ReadGroupSize(weights, encoding);
  } else if (strategy == "tensor") {
    encoding.group_outputs = kWholeGroup;
  }
  encoding.has_zero_points = integers && !weights.FindFlag("symmetric").value_or(true);
  encoding.has_input_order = weights.IsText("actorder", "group");
  return encoding;
}

// A transform of a weight was applied before it was saved. Any other must run on the activations,
// and leaves no trace in the weights' names or shapes.
void RefuseOnlineTransforms(const Config& section) {
  const std::optional<Config> transforms = section.FindSection("transform_config");
  if (!transforms) return;
  for (const auto& [name, scheme] : transforms->FindSections("config_groups")) {
    for (const Config& use : scheme.FindSectionList("apply")) {
      if (use.IsText("location", "weight_input") || use.IsText("location", "weight_output"))
        continue;
      use.Refuse("location",
                 "transforms of activations are not supported. Use a copy of the model that was "
                 "quantised without them");
    }
  }
}

// compressed-tensors once wrote its settings under a key of its own.
std::optional<Config> FindSettings(const Config& config) {
  if (config.Has("quantization_config")) return config.FindSection("quantization_config");
  const std::optional<Config> section = config.FindSection("compression_config");
  return section && section->Has("quant_method") ? section : std::nullopt;
}

// vLLM takes a method's name in either case, with underscores, or as that of one of its kernels.
// ModelOpt may name no method. Empty if there is none.
std::string ReadMethod(const Config& section) {
  if (!section.Has("quant_method")) {
    return section.Within("quantization").Has("quant_algo") ? "modelopt" : "";
  }
  std::string method = section.Text("quant_method");
  for (char& c : method)
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  constexpr auto kAliases = std::to_array<std::pair<std::string_view, const char*>>({
      {"auto-awq", "awq"},
      {"awq-marlin", "awq"},
      {"auto-gptq", "gptq"},
      {"gptq-marlin", "gptq"},
      {"gpt-oss-mxfp4", "mxfp4"},
      {"inc", "auto-round"},
      {"modelopt-fp4", "modelopt"},
      {"modelopt-mixed", "modelopt"},
  });
  for (const auto& [alias, usual] : kAliases) {
    if (method == alias) return usual;
  }
  return method;
}

std::optional<Encoding> ModelOptEncoding(const Config& config) {
  if (!config.Has("quant_algo")) return std::nullopt;
  const std::string algorithm = ReadChoice(
      config, "quant_algo",
      {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "W8A16_FP8", "NVFP4", "W4A16_NVFP4", "MIXED_PRECISION"});
  if (algorithm == "MIXED_PRECISION") return std::nullopt;
  if (algorithm.ends_with("NVFP4")) return kNvfp4;
  return algorithm.ends_with("FP8") ? kFp8PerTensor : kFp8PerChannel;
}

}  // namespace

QuantizationConfig QuantizationConfig::Read(const Config& config,
                                            const std::filesystem::path& side_file) {
  using Reader = void (QuantizationConfig::*)(const Config&);
  constexpr std::array<std::pair<std::string_view, Reader>, 7> kMethods{{
      {"auto-round", &QuantizationConfig::ReadAutoRound},
      {"awq", &QuantizationConfig::ReadAwq},
      {"compressed-tensors", &QuantizationConfig::ReadCompressedTensors},
      {"fp8", &QuantizationConfig::ReadFp8},
      {"gptq", &QuantizationConfig::ReadGptq},
      {"modelopt", &QuantizationConfig::ReadModelOpt},
      {"mxfp4", &QuantizationConfig::ReadMxfp4},
  }};
  QuantizationConfig result;
  const std::optional<Config> section = FindSettings(config);
  if (section) result.method_ = ReadMethod(*section);
  if (!result.method_.empty()) {
    std::vector<std::string_view> names;
    for (const auto& [name, read] : kMethods) {
      names.push_back(name);
      if (name != result.method_) continue;
      (result.*read)(*section);
      return result;
    }
    section->Refuse("quant_method",
                    fmt::format("the supported methods are {}", fmt::join(names, ", ")));
  }
  if (std::error_code ignored; std::filesystem::exists(side_file, ignored)) {
    result.method_ = "modelopt";
    result.ReadModelOpt(Config::Read(side_file));
  } else if (section) {
    config.Refuse("quantization_config", "it has no quant_method");
  }
  return result;
}

std::optional<Encoding> QuantizationConfig::EncodingOf(std::string_view module) const {
  for (const Rule& rule : rules_) {
    if (rule.modules.Matches(module)) return rule.encoding;
  }
  return std::nullopt;
}

// AutoRound packs as GPTQ or AWQ does.
void QuantizationConfig::ReadAutoRound(const Config& section) {
  ReadChoice(section, "data_type", {"int"});
  const bool awq =
      ReadChoice(section, "packing_format", {"auto_round:auto_gptq", "auto_round:auto_awq"})
          .ends_with("awq");
  for (const char* key : {"rotation_config", "hadamard_config"}) {
    if (section.IsEmpty(key)) continue;
    section.Refuse(key, "rotations are not supported. Use a copy that was quantised without them");
  }
  const auto read = [&](const Config& settings, Encoding encoding) {
    encoding = GptqEncoding(settings, encoding);
    encoding.has_zero_points = encoding.has_zero_points || awq;
    return encoding;
  };
  const Encoding encoding = read(section, {.code_type = IntegerCodes(ReadBits(section, "bits"))});
  for (const auto& [name, settings] : section.FindSections("extra_config")) {
    const bool unquantized = settings.FindInt("bits", 1, 64).value_or(0) >= 16;
    const bool is_regex = name.find_first_of("*+?^$()[|\\") != name.npos;
    AddRule({is_regex ? "re:.*(?:" + name + ")" : name},
            unquantized ? std::nullopt : std::optional(read(settings, encoding)));
  }
  AddRule({"lm_head"}, std::nullopt);
  AddRule({"*"}, encoding);
}

void QuantizationConfig::ReadAwq(const Config& section) {
  for (const char* key : {"version", "format"}) ReadChoice(section, key, {"gemm", "GEMM"});
  const std::string_view bits = section.Spelling({"bits", "w_bit"});
  if (section.Int(bits, 1, 64) != 4) section.Refuse(bits, "AWQ is supported only in 4 bits");
  Encoding encoding{.has_zero_points = true};
  ReadGroupSize(section, encoding, section.Spelling({"group_size", "q_group_size"}));
  std::vector<std::string> ignored{"lm_head"};
  for (const std::string& text : section.FindTexts("modules_to_not_convert")) {
    ignored.push_back(fmt::format("*{}*", text));
  }
  AddRule(ignored, std::nullopt);
  AddRule({"*"}, encoding);
}

void QuantizationConfig::ReadCompressedTensors(const Config& section) {
  RefuseOnlineTransforms(section);
  AddRule(section.FindTexts("ignore"), std::nullopt);
  std::optional<Encoding> of_the_rest;
  for (const auto& [name, group] : section.FindSections("config_groups")) {
    const std::optional<Config> weights = group.FindSection("weights");
    if (!weights) continue;
    const Encoding encoding = CompressedEncoding(*weights);
    const std::vector<std::string> targets = group.FindTexts("targets");
    AddRule(targets, encoding);
    if (std::ranges::find(targets, "Linear") != targets.end()) of_the_rest = encoding;
  }
  AddRule({"*"}, of_the_rest);
}

void QuantizationConfig::ReadFp8(const Config& section) {
  ReadChoice(section, "fmt", {"e4m3", "float8_e4m3fn"});
  Encoding encoding = kFp8PerTensor;
  if (section.Has("weight_block_size")) ReadBlockSize(section, "weight_block_size", encoding);
  AddRule({"lm_head"}, std::nullopt);
  AddRule(section.FindTexts(section.Spelling({"modules_to_not_convert", "ignored_layers"})),
          std::nullopt);
  AddRule({"*"}, encoding);
}

void QuantizationConfig::ReadGptq(const Config& section) {
  gptq_v1_ = ReadChoice(section, section.Spelling({"checkpoint_format", "format"}),
                        {"gptq", "gptq_v2"}) == "gptq";
  const Encoding encoding = GptqEncoding(
      section, {.code_type = IntegerCodes(ReadBits(section, "bits")), .group_inputs = 128});
  if (!section.FindFlag("lm_head").value_or(false)) AddRule({"lm_head"}, std::nullopt);
  AddRule(section.FindTexts("modules_to_not_convert"), std::nullopt);
  for (const auto& [key, overrides] : section.FindSections("dynamic")) {
    const bool excluded = key.starts_with("-:");
    const std::string regex = key.substr(excluded || key.starts_with("+:") ? 2 : 0);
    AddRule({"re:" + regex},
            excluded ? std::nullopt : std::optional(GptqEncoding(overrides, encoding)));
  }
  AddRule({"*"}, encoding);
}

void QuantizationConfig::ReadModelOpt(const Config& outer) {
  const Config section = outer.Within("quantization");
  AddRule(section.FindTexts(section.Spelling({"ignore", "exclude_modules"})), std::nullopt);
  for (const auto& [module, settings] : section.FindSections("quantized_layers")) {
    AddRule({module}, ModelOptEncoding(settings));
  }
  AddRule({"*"}, ModelOptEncoding(section));
}

void QuantizationConfig::ReadMxfp4(const Config& section) {
  AddRule(section.FindTexts("modules_to_not_convert"), std::nullopt);
  AddRule({"experts"}, kMxfp4);
}

void QuantizationConfig::AddRule(const std::vector<std::string>& patterns,
                                 const std::optional<Encoding>& encoding) {
  Rule& rule = rules_.emplace_back(Rule{.encoding = encoding});
  for (const std::string& pattern : patterns) rule.modules.Add(pattern);
  if (!encoding) return;
  group_sizes_.insert(encoding->group_inputs);
  if (encoding->group_outputs > 1) group_sizes_.insert(encoding->group_outputs);
  if (encoding->code_type == CodeType::kInt4) integer_bits_.insert(4);
  if (encoding->code_type == CodeType::kInt8) integer_bits_.insert(8);
}

}  // namespace lockstep

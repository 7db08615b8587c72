#include "checkpoint/quantizer_files.h"

#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/python_json.h"
#include "checkpoint/tensor_table.h"

namespace lockstep {
namespace {

// False without readable weights, which a dry run does not need and a start reports by itself.
bool HasOnlyUnpackedWeights(const std::filesystem::path& folder) try {
  return !TensorTable(folder).ContainsSuffix(".qweight");
} catch (const ConfigError&) {
  return false;
}

}  // namespace

std::optional<QuantizationConfig> ReadQuantizerFile(const std::filesystem::path& folder) {
  for (const auto& [name, method] : kQuantizerFiles) {
    const std::filesystem::path file = folder / name;
    if (std::error_code absent; !exists(symlink_status(file, absent))) continue;
    if (HasOnlyUnpackedWeights(folder)) return std::nullopt;
    Json settings = ReadPythonJsonFile(file);
    if (const Config stated(settings, file.string()); !stated.Has("quant_method")) {
      settings["quant_method"] = stated.Has("w_bit") || stated.Has("zero_point") ? "awq" : method;
    }
    return QuantizationConfig::Read(Config({{"quantization_config", std::move(settings)}},
                                           file.string() + ", read as a part of config.json"));
  }
  return std::nullopt;
}

}  // namespace lockstep

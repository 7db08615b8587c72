#include "checkpoint/quantization_config.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <fmt/format.h>

namespace lockstep {

QuantizationConfig QuantizationConfig::Read(const Config& config,
                                            const std::filesystem::path& folder) {
  constexpr std::array<std::string_view, 6> kMethods{"awq",  "compressed-tensors", "fp8",
                                                     "gptq", "modelopt",           "mxfp4"};
  QuantizationConfig result;
  if (config.Has("quantization_config")) {
    const Config section = config.Within("quantization_config");
    result.method_ = section.Text("quant_method");
    if (std::ranges::find(kMethods, result.method_) == kMethods.end()) {
      section.Refuse("quant_method",
                     fmt::format("the supported methods are {}", fmt::join(kMethods, ", ")));
    }
  } else if (std::error_code error; exists(folder / "hf_quant_config.json", error)) {
    result.method_ = "modelopt";
  }
  return result;
}

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <string>

#include "checkpoint/config.h"

namespace lockstep {

// What a checkpoint says about its own quantisation. Cheap to copy.
class QuantizationConfig {
 public:
  // Of a checkpoint that says nothing.
  QuantizationConfig() = default;

  // From `quantization_config` in `config`, or else from hf_quant_config.json in `folder`. Throws
  // a ConfigError that names a method or setting that is not supported.
  static QuantizationConfig Read(const Config& config, const std::filesystem::path& folder);

  // As `quant_method` spells it, or empty.
  const std::string& method() const { return method_; }

 private:
  std::string method_;
};

}  // namespace lockstep

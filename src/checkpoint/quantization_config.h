#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/module_patterns.h"
#include "checkpoint/stored_matrix.h"

namespace lockstep {

// What a checkpoint says about its own quantisation.
//
// Published lists of modules are sometimes wrong, so a stored matrix's format follows from its
// tensors. The config narrows down the widths and group sizes that their shapes can stand for,
// gives the zero convention, and tells when an optional tensor has gone missing.
class QuantizationConfig {
 public:
  // Of a checkpoint that says nothing.
  QuantizationConfig() = default;

  // From `quantization_config` or `compression_config` in `config`, or else from `side_file`, which
  // is where ModelOpt's hf_quant_config.json would be. Throws a ConfigError that names a method or
  // setting that is not supported.
  static QuantizationConfig Read(const Config& config, const std::filesystem::path& side_file = {});

  // As `quant_method` spells it, or empty.
  const std::string& method() const { return method_; }

  // All that it mentions for any module. Group sizes are powers of two.
  const std::set<int>& integer_bits() const { return integer_bits_; }
  const std::set<int>& group_sizes() const { return group_sizes_; }

  // Whether GPTQ's zero points are stored less one.
  bool gptq_v1() const { return gptq_v1_; }

  // The encoding, without pointers, that it implies for a linear layer.
  std::optional<Encoding> EncodingOf(std::string_view module) const;

 private:
  struct Rule {
    ModulePatterns modules;
    std::optional<Encoding> encoding;
  };

  void ReadAutoRound(const Config& section);
  void ReadAwq(const Config& section);
  void ReadCompressedTensors(const Config& section);
  void ReadFp8(const Config& section);
  void ReadGptq(const Config& section);
  void ReadModelOpt(const Config& outer);
  void ReadMxfp4(const Config& section);
  void AddRule(const std::vector<std::string>& patterns, const std::optional<Encoding>& encoding);

  std::string method_;
  std::vector<Rule> rules_;  // The first that matches holds.
  std::set<int> integer_bits_;
  std::set<int> group_sizes_;
  bool gptq_v1_ = true;
};

}  // namespace lockstep

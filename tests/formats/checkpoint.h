#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/tensor_source.h"
#include "models/harness.h"

namespace lockstep::test {

// How far a log-probability in float32 may be from that of transformers.
inline constexpr double kTolerance = 1e-4;

inline auto IsRefusedWith(const std::string& text) {
  return testing::ThrowsMessage<ConfigError>(testing::HasSubstr(text));
}

// A copy of a checkpoint in one safetensors file, whose tensors and config a test may change.
class Checkpoint {
 public:
  struct Entry {
    std::string type;
    Shape shape;
    std::string bytes;
  };

  // A case in tests/fixtures/formats, with one of its files of expected values.
  explicit Checkpoint(const std::string& name, const std::string& expected = "expected");
  // A family in tests/fixtures/models.
  static Checkpoint OfFamily(const std::string& name);

  // Brings the copy on disk up to date, and returns its folder.
  const std::filesystem::path& Write() const;

  // The largest difference from the expected log-probabilities, in float32.
  double Error(DType kv_dtype = DType::kFloat32) const;

  ExecutorInfo Info(ExecutorOptions options = {}) const;

  auto Starting(const ExecutorOptions& options = {}) const {
    return [this, options] { Info(options); };
  }

  Json config;
  std::map<std::string, Entry> tensors;

 private:
  Checkpoint(const std::filesystem::path& folder, Expected expected);

  TempDir folder_;
  Expected expected_;
};

}  // namespace lockstep::test

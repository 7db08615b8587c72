#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "support/environment.h"

// The files below tests/fixtures/drafters. Its README describes them.
namespace lockstep::test {

std::filesystem::path DrafterFixture(std::string_view name);

// The two target models.
inline const std::filesystem::path kDense = DrafterFixture("dense");
inline const std::filesystem::path kHybrid = DrafterFixture("hybrid");

// What the independent implementation gave.
struct Reference {
  struct Round {
    std::vector<TokenId> drafts;
    std::vector<float> max_logits;
    std::vector<std::vector<float>> sample_logits;
    int accepted = 0;
    std::vector<TokenId> committed;
    // Only DFlash 2 has the first two, and only DSpark the others.
    std::vector<std::vector<int>> candidates;
    std::vector<std::vector<float>> candidate_logits;
    std::vector<float> states;
    std::vector<float> confidences;
  };
  struct Acceptance {
    double mean_length = 0;
    std::vector<std::vector<TokenId>> prompts;
    std::vector<std::vector<TokenId>> outputs;
  };

  std::string target;
  int k = 0;
  std::vector<TokenId> tokens;  // The prompt and the first token.
  std::vector<int> sample_ids;
  std::vector<Round> rounds;
  std::map<std::string, Acceptance> acceptance;  // By target.
};

Reference ReadReference(std::string_view name, std::string_view file = "expected.json");

struct TensorBytes {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::string bytes;
};

using Tensors = std::map<std::string, TensorBytes>;

// A copy of a fixture, which a test may change.
class EditedFixture {
 public:
  // `config_patch` is a JSON merge patch.
  explicit EditedFixture(std::string_view name, std::string_view config_patch = "{}",
                         const std::function<void(Tensors&)>& edit_tensors = {});

  const std::filesystem::path& path() const { return folder_.path(); }

  // In tokenizer.json.
  void SwapTokens(int first, int second) const;

 private:
  TempDir folder_;
};

}  // namespace lockstep::test

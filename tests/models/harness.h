#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "executor/load/load_runner.h"
#include "support/environment.h"

namespace lockstep::test {

// What transformers gave in float32. A file has only some of the fields.
struct Expected {
  std::string model;
  std::string config_edits;
  std::vector<TokenId> tokens;
  std::vector<float> next_token_logprobs;
  std::vector<float> best_logprobs;
  std::map<int, std::vector<float>> rows;  // By position, then by token.
  double bfloat16_kl = 0;                  // MedianKl of its own run in bfloat16.
  std::vector<TokenId> prompt;
  std::vector<TokenId> reply;
};

Expected ReadExpected(const std::string& name);

// A copy of a tiny checkpoint, which a test may change.
class ModelCopy {
 public:
  // The keys of the JSON object `config_edits` replace those of config.json.
  explicit ModelCopy(const std::string& name, std::string_view config_edits = "{}");

  const std::filesystem::path& path() const { return folder_.path(); }

  // Changes a tensor of model.safetensors in place.
  void EditTensor(const std::string& name, const std::function<void(std::span<char>)>& edit) const;

  // The new name must be as long as the old.
  void RenameTensor(std::string_view name, std::string_view new_name) const;

 private:
  TempDir folder_;
};

// Loads quietly, by default on two threads and with a small cache.
std::unique_ptr<Runner> Load(const std::filesystem::path& folder, ExecutorOptions options = {});

// Runs tokens [start, end) of a sequence that has the consecutive blocks from `first_block` on and
// the state slot of that number, and scores the token after each, with the `top` best.
BatchEntry ScoringEntry(const Runner& runner, std::span<const TokenId> tokens, int start, int end,
                        int top, int first_block = 0);

// The scores of all tokens but the first, from one step. Every `stride`th has the whole vocabulary.
std::vector<Sample> Score(Runner& runner, std::span<const TokenId> tokens, int stride = 1);

// The largest difference from any log-probability that `expected` has; NaN if there is one.
double LargestError(const std::vector<Sample>& samples, const Expected& expected);

// The largest differences from transformers.
struct RopeError {
  double frequency = 0;  // Relative.
  double angle = 0;      // In a cosine or sine, given its frequencies.
};

// One for each RoPE setting that it was run on.
std::vector<RopeError> RopeErrors();

// KL(reference || other) in nats, averaged over the samples that have the whole vocabulary.
double MeanKl(const std::vector<Sample>& reference, const std::vector<Sample>& other);

// The median of the same. A few positions at which a near tie between experts falls the other way
// can decide the mean.
double MedianKl(const std::vector<Sample>& reference, const std::vector<Sample>& other);

}  // namespace lockstep::test

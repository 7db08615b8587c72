#include "models/harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/check.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/safetensors.h"
#include "models/rope.h"
#include "ops/cpu/cpu_ops.h"

namespace lockstep::test {
namespace {

std::string BytesOf(const MappedFile& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

std::vector<float> ByToken(const Sample& sample) {
  std::vector<float> row(sample.scores.value().top.size());
  for (const auto& [token, value] : sample.scores->top) row.at(ToIndex(token)) = value;
  return row;
}

std::vector<double> Divergences(const std::vector<Sample>& reference,
                                const std::vector<Sample>& other) {
  std::vector<double> divergences;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    if (reference[i].scores.value().top.size() == 1) continue;
    const std::vector<float> p = ByToken(reference[i]);
    const std::vector<float> q = ByToken(other.at(i));
    double& sum = divergences.emplace_back();
    for (std::size_t token = 0; token < p.size(); ++token) {
      sum += std::exp(double{p[token]}) * (double{p[token]} - q.at(token));
    }
  }
  return divergences;
}

void KeepLargest(double error, double& largest) {
  if (error > largest || std::isnan(error)) largest = error;
}

}  // namespace

Expected ReadExpected(const std::string& name) {
  const Json file = ReadJsonFile(Fixture("models/expected/" + name + ".json"));
  const auto tokens = [&](const char* key) { return file.value(key, std::vector<TokenId>{}); };
  const auto values = [&](const char* key) { return file.value(key, std::vector<float>{}); };
  Expected expected{.model = file.value("model", ""),
                    .config_edits = DumpJson(file.value("config_edits", Json::object())),
                    .tokens = tokens("tokens"),
                    .next_token_logprobs = values("next_token_logprobs"),
                    .best_logprobs = values("best_logprobs"),
                    .bfloat16_kl = file.value("bfloat16_kl", 0.0),
                    .prompt = tokens("prompt"),
                    .reply = tokens("reply")};
  const Json rows = file.value("rows", Json::object());
  for (const auto& row : rows.items()) row.value().get_to(expected.rows[std::stoi(row.key())]);
  return expected;
}

ModelCopy::ModelCopy(const std::string& name, std::string_view config_edits) {
  std::filesystem::copy(Fixture("models/" + name), path());
  Json config = ReadJsonFile(path() / "config.json");
  config.update(ParseJson(config_edits));
  folder_.Write("config.json", DumpJson(config));
}

void ModelCopy::EditTensor(const std::string& name,
                           const std::function<void(std::span<char>)>& edit) const {
  const MappedFile file(path() / "model.safetensors");
  std::string bytes = BytesOf(file);
  bool found = false;
  for (const StoredTensor& tensor : ListTensors(file)) {
    if (tensor.name != name) continue;
    edit(std::span(bytes).subspan(tensor.bytes.data() - file.bytes().data(), tensor.bytes.size()));
    found = true;
  }
  CHECK(found, "there is no tensor {}", name);
  folder_.Write("model.safetensors", bytes);
}

void ModelCopy::RenameTensor(std::string_view name, std::string_view new_name) const {
  std::string bytes = BytesOf(MappedFile(path() / "model.safetensors"));
  const std::size_t at = bytes.find(name);
  CHECK(at != std::string::npos && name.size() == new_name.size(), "{} cannot be renamed", name);
  folder_.Write("model.safetensors", bytes.replace(at, name.size(), new_name));
}

std::unique_ptr<Runner> Load(const std::filesystem::path& folder, ExecutorOptions options) {
  SetLogLevel(LogLevel::kError);
  if (!options.threads) options.threads = 2;
  if (!options.blocks) options.blocks = 128;
  return LoadRunner(folder, options);
}

BatchEntry ScoringEntry(const Runner& runner, std::span<const TokenId> tokens, int start, int end,
                        int top, int first_block) {
  BatchEntry entry{.start = start,
                   .tokens = {tokens.begin() + start, tokens.begin() + end},
                   .earlier_tokens = tokens.first(start)};
  const CacheLayout& cache = runner.info().cache;
  for (int group = 0; group < cache.groups(); ++group) {
    BlockTable& table = entry.tables.emplace_back(cache.FirstVisibleBlock(group, start), kNoBlock);
    for (int i = Count(table); i < CeilDiv(end, cache.block_size); ++i) {
      table.push_back(BlockId{first_block + i * cache.groups() + group});
    }
  }
  if (cache.state_slots > 0) entry.state = {.slot = StateId{first_block}};
  for (int next = start + 1; next <= end && next < Count(tokens); ++next) {
    entry.samples.push_back({.given = tokens[next], .top_logprobs = top});
  }
  return entry;
}

std::vector<Sample> Score(Runner& runner, std::span<const TokenId> tokens, int stride) {
  BatchEntry entry = ScoringEntry(runner, tokens, 0, Count(tokens), 1);
  for (int i = 0; i < Count(entry.samples); i += stride) {
    entry.samples[i].top_logprobs = runner.info().vocab_size;
  }
  return runner.Run({.entries = {entry}}).at(0);
}

double LargestError(const std::vector<Sample>& samples, const Expected& expected) {
  CHECK(samples.size() == expected.next_token_logprobs.size(), "{} samples", samples.size());
  double largest = 0;
  const auto compare = [&](double value, double wanted) {
    KeepLargest(std::abs(value - wanted), largest);
  };
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const TokenScores& scores = samples[i].scores.value();
    compare(scores.logprob, expected.next_token_logprobs[i]);
    if (!expected.best_logprobs.empty()) compare(scores.top.at(0).value, expected.best_logprobs[i]);
  }
  for (const auto& [position, wanted] : expected.rows) {
    const std::vector<float> row = ByToken(samples.at(position));
    for (std::size_t token = 0; token < wanted.size(); ++token) {
      compare(row.at(token), wanted[token]);
    }
  }
  return largest;
}

std::vector<RopeError> RopeErrors() {
  const Json file = ReadJsonFile(Fixture("models/expected/rope_angles.json"));
  const auto positions = file.at("positions").get<std::vector<int>>();
  const auto ops = cpu::CreateCpuOps({.threads = 1, .isa = cpu::ChooseIsa()});
  std::vector<RopeError> errors;
  for (const Json& item : file.at("cases")) {
    const Config config(item.at("config"), "a RoPE case");
    RopeSpec rope = ReadRope(config, config.Int("head_dim", 2, 256), {.share = 1}).spec;
    const auto frequencies = item.at("frequencies").get<std::vector<float>>();
    CHECK(frequencies.size() == rope.frequencies.size(), "{} pairs turn", rope.frequencies.size());
    RopeError& error = errors.emplace_back();
    for (int i = 0; i < Count(frequencies); ++i) {
      KeepLargest(std::abs(double{rope.frequencies[i]} / frequencies[i] - 1), error.frequency);
    }

    rope.frequencies = frequencies;
    const auto wanted = item.at("angles").get<std::vector<float>>();
    const int width = 2 * Count(frequencies);
    const Buffer buffer = ops->Allocate(wanted.size());
    const Matrix on_device{buffer.get(), Count(positions), width, width};
    std::vector<float> angles(wanted.size());
    ops->RopeAngles(rope, positions, on_device);
    ops->Download(on_device, angles);
    for (int i = 0; i < Count(angles); ++i) {
      KeepLargest(std::abs(angles[i] - wanted[i]), error.angle);
    }
  }
  return errors;
}

double MeanKl(const std::vector<Sample>& reference, const std::vector<Sample>& other) {
  const std::vector<double> divergences = Divergences(reference, other);
  return std::reduce(divergences.begin(), divergences.end()) / Count(divergences);
}

double MedianKl(const std::vector<Sample>& reference, const std::vector<Sample>& other) {
  std::vector<double> divergences = Divergences(reference, other);
  std::ranges::sort(divergences);
  return divergences.at(divergences.size() / 2);
}

}  // namespace lockstep::test

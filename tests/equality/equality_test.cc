// The promise, on real arithmetic: every configuration gives the bits of the plainest one.

#include <fstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "engine/engine.h"
#include "engine/served_model.h"
#include "harness/transcript.h"
#include "harness/workload.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

// What a reply may depend on.
struct Numerics {
  std::string name;
  std::string model;  // Below tests/fixtures/models.
  ExecutorOptions options;
};

void PrintTo(const Numerics& numerics, std::ostream* out) { *out << numerics.name; }

const std::vector<Numerics> kNumerics{
    {"llama", "llama", {.dtype = DType::kBFloat16}},
    {"llama_int4", "llama", {.dtype = DType::kBFloat16, .quantization = Quantization::kInt4}},
    {"qwen2", "qwen2", {.dtype = DType::kFloat16}},
    {"qwen3_float32", "qwen3", {.dtype = DType::kFloat32}},
    {"qwen3_int8", "qwen3", {.dtype = DType::kBFloat16, .quantization = Quantization::kInt8}},
};

// What it may not. The defaults are the plainest configuration.
struct Variant {
  int at_once = 1;
  int threads = 1;
  cpu::Isa isa = cpu::SupportedIsas().back();
  int block_size = 16;
  int blocks = 2048;
  int batch_tokens = 2048;
  bool prefix_caching = false;
  SpeculativeConfig speculation{.num_speculative_tokens = 0};
};

constexpr SpeculativeConfig kNgram{
    .num_speculative_tokens = 5, .adaptive = false, .prompt_lookup_min = 2, .prompt_lookup_max = 4};

class Server {
 public:
  Server(const std::filesystem::path& folder, const ExecutorOptions& numerics,
         const Variant& variant)
      : at_once_(variant.at_once),
        model_(Load(folder, numerics, variant)),
        engine_(*model_.executor, model_.tokenizer->vocabulary(),
                {.scheduler = {.max_num_batched_tokens = variant.batch_tokens},
                 .speculation = variant.speculation,
                 .enable_prefix_caching = variant.prefix_caching,
                 .eos_tokens = model_.eos_tokens}) {}

  const std::string& fingerprint() const { return model_.executor->info().fingerprint; }

  std::vector<Transcript> Run(std::span<const Request> requests) {
    return Serve(engine_, requests, at_once_);
  }

 private:
  static ServedModel Load(const std::filesystem::path& folder, ExecutorOptions options,
                          const Variant& variant) {
    SetLogLevel(LogLevel::kWarning);
    options.threads = variant.threads;
    options.isa = variant.isa;
    options.max_model_len = 256;
    options.max_batch_tokens = variant.batch_tokens;
    options.block_size = variant.block_size;
    options.blocks = variant.blocks;
    options.poison_stale_slots = true;
    return LoadModel({.model = folder, .executor = options});
  }

  int at_once_;
  ServedModel model_;
  Engine engine_;
};

// The scalar recipe is slow, so it serves only the first `scalar_count` requests.
void CheckThePromise(const std::filesystem::path& folder, const ExecutorOptions& numerics,
                     int count, int scalar_count) {
  const std::vector<Request> requests = MixedRequests(count);
  Server plainest(folder, numerics, {});
  const std::vector<Transcript> expected = plainest.Run(requests);
  for (const Transcript& reply : expected) ASSERT_NE(reply.finish->reason, FinishReason::kError);

  const auto compare = [&](const std::string& what, Server& server, int first) {
    SCOPED_TRACE(what);
    EXPECT_EQ(server.fingerprint(), plainest.fingerprint());
    const std::vector<Transcript> actual = server.Run(std::span(requests).first(first));
    for (int i = 0; i < first; ++i) {
      EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
    }
    const Usage usage = TotalUsage(actual);
    EXPECT_GT(usage.accepted_draft_tokens, 0);
    EXPECT_GT(usage.rejected_draft_tokens, 0);
    return usage;
  };

  Server crowd(folder, numerics,
               {.at_once = 40, .threads = 2, .prefix_caching = true, .speculation = kNgram});
  const Usage cold = compare("40 at once with ngram, on 2 threads", crowd, count);
  const Usage warm = compare("the same on a warm cache", crowd, count);
  EXPECT_GT(warm.cached_tokens, cold.cached_tokens);

  Server squeezed(folder, numerics,
                  {.at_once = 40, .blocks = 16, .batch_tokens = 13, .speculation = kNgram});
  EXPECT_GT(compare("tiny chunks and a tiny pool", squeezed, count).preemptions, 0);

  Server adaptive(
      folder, numerics,
      {.at_once = 3, .threads = 3, .block_size = 48, .prefix_caching = true, .speculation = {}});
  compare("the default speculation, with larger blocks", adaptive, count);

  for (const cpu::Isa isa : cpu::SupportedIsas()) {
    Server server(folder, numerics, {.at_once = 40, .isa = isa, .speculation = kNgram});
    compare(std::string(NameOf(isa)), server, isa == cpu::Isa::kScalar ? scalar_count : count);
  }
}

class TinyModel : public testing::TestWithParam<Numerics> {
 protected:
  static std::filesystem::path Folder() { return Fixture("models/" + GetParam().model); }
};

TEST_P(TinyModel, RepliesHaveTheSameBitsInEveryConfiguration) {
  CheckThePromise(Folder(), GetParam().options, 200, FullRun() ? 200 : 12);
}

// The file holds our own output, so it shows only that bits have not moved. A line that is out of
// date may be replaced only if its fingerprint has changed.
TEST_P(TinyModel, BitsDoNotMoveWhileTheFingerprintStays) {
  Server server(Folder(), GetParam().options, {});
  std::uint64_t digest = 0;
  for (const Transcript& reply : server.Run(MixedRequests(24)))
    digest = digest * 31 + reply.Digest();
  const std::string line =
      fmt::format("{} {} {:016x}", GetParam().name, server.fingerprint(), digest);

  std::ifstream file(Fixture("fingerprints.txt"));
  for (std::string recorded; std::getline(file, recorded);) {
    if (!recorded.starts_with(fmt::format("{} {} ", GetParam().name, server.fingerprint())))
      continue;
    EXPECT_EQ(line, recorded) << "Replies have changed under the same system_fingerprint. Undo "
                                 "that, or raise kArithmeticRevision.";
    return;
  }
  ADD_FAILURE() << "The fingerprint is new. Put this in tests/fixtures/fingerprints.txt:\n" << line;
}

INSTANTIATE_TEST_SUITE_P(Equality, TinyModel, testing::ValuesIn(kNumerics),
                         [](const auto& each) { return each.param.name; });

TEST(RealModel, RepliesHaveTheSameBitsInEveryConfiguration) {
  if (!FullRun()) GTEST_SKIP() << "Takes minutes: ./run test --full";
  const auto folder = RealModel();
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  CheckThePromise(*folder, {}, 200, 4);
}

}  // namespace
}  // namespace lockstep::test

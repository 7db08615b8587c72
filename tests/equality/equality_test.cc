// The promise, on real arithmetic: every configuration gives the bits of the plainest one.

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "engine/engine.h"
#include "harness/transcript.h"
#include "harness/workload.h"
#include "service/served_model.h"
#include "support/environment.h"
#include "support/full_test.h"
#include "support/tiny_models.h"

namespace lockstep::test {
namespace {

// What a reply may depend on.
struct Numerics {
  std::string name;
  std::string model;  // Below tests/fixtures.
  ExecutorOptions options;
  int quick_count = 0;  // Requests in the quick run. The full one has 200.
};

void PrintTo(const Numerics& numerics, std::ostream* out) { *out << numerics.name; }

// Every family in 16 bits, and quantised with an fp8 cache. Some also have either without the
// other, and take the formats in turn.
std::vector<Numerics> AllNumerics() {
  using enum DType;
  using enum Quantization;
  constexpr std::array kFormats{kInt8, kInt4, kFp8};
  std::vector<Numerics> all{{"qwen2_float16", "models/qwen2", {.dtype = kFloat16}, 60},
                            {"qwen3_float32", "models/qwen3", {.dtype = kFloat32}, 60}};
  int turn = 0;
  for (const std::string family : {"llama", "qwen2", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_5",
                                   "qwen3_5_moe", "gpt_oss", "gemma3"}) {
    const std::string folder = "models/" + family;
    const Quantization format = kFormats.at(turn % kFormats.size());
    const DType narrow = turn % 2 == 0 ? kFloat8E4M3 : kFloat8E5M2;
    all.push_back({family, folder, {kBFloat16}, turn == 0 ? 200 : turn % 2 * 60});
    all.push_back({family + "_fp8_cache", folder, {kBFloat16, narrow}});
    all.push_back({family + "_quantised", folder, {.dtype = kBFloat16, .quantization = format}});
    all.push_back({family + "_both",
                   folder,
                   {.dtype = kBFloat16, .kv_cache_dtype = narrow, .quantization = format},
                   (1 - turn % 2) * 60});
    ++turn;
  }
  for (const std::string& family : TinyFamilies()) {
    if (std::ranges::count(all, family, &Numerics::name) > 0) continue;
    all.push_back({family, "models/" + family, {kBFloat16}});
    all.push_back({family + "_both",
                   "models/" + family,
                   {.dtype = kBFloat16, .kv_cache_dtype = kFloat8E4M3, .quantization = kInt4},
                   24});
  }
  for (const std::string stored :
       {"gpt_oss_mxfp4", "qwen3_5_moe_modelopt", "qwen3_moe_mixed", "qwen3_next_compressed"}) {
    all.push_back({stored, "formats/" + stored, {kBFloat16}, 60});
    all.push_back({stored + "_fp8_cache", "formats/" + stored, {kBFloat16, kFloat8E4M3}});
  }
  all.push_back({"cache_scales", "formats/cache_scales", {kBFloat16, kFloat8E4M3}});
  return all;
}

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

  const ExecutorInfo& info() const { return model_.executor->info(); }
  const std::string& fingerprint() const { return info().fingerprint; }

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
    ServiceOptions model{
        .model = folder, .executor = options, .speculation = {.num_speculative_tokens = 0}};
    if (variant.speculation.method == DraftMethod::kMtp) model.speculation = variant.speculation;
    if (!exists(folder / "tokenizer.json")) model.tokenizer = Fixture("models/qwen3");
    return LoadModel(model);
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

  // As few blocks as one request of the greatest length needs.
  const int fewest = plainest.info().cache.BlocksFor(plainest.info().max_model_len);
  Server squeezed(folder, numerics,
                  {.at_once = 40, .blocks = fewest, .batch_tokens = 13, .speculation = kNgram});
  EXPECT_GT(compare("tiny chunks and a tiny pool", squeezed, count).preemptions, 0);

  Server adaptive(
      folder, numerics,
      {.at_once = 3, .threads = 3, .block_size = 48, .prefix_caching = true, .speculation = {}});
  compare("the default speculation, with larger blocks", adaptive, count);

  if (std::ranges::count(TinyFamiliesWithMtp(), folder.filename().string()) > 0) {
    Server drafted(
        folder, numerics,
        {.at_once = 40,
         .batch_tokens = 29,
         .prefix_caching = true,
         .speculation = {
             .num_speculative_tokens = 3, .adaptive = false, .method = DraftMethod::kMtp}});
    compare("its own MTP head", drafted, count);
    if (FullRun()) compare("that on a warm cache", drafted, count);
  }

  for (const cpu::Isa isa : cpu::SupportedIsas()) {
    Server server(folder, numerics, {.at_once = 40, .isa = isa, .speculation = kNgram});
    compare(std::string(NameOf(isa)), server, isa == cpu::Isa::kScalar ? scalar_count : count);
  }
}

class TinyModel : public testing::TestWithParam<Numerics> {
 protected:
  static std::filesystem::path Folder() { return Fixture(GetParam().model); }
};

class TinyModelInThisRun : public TinyModel {};

TEST_P(TinyModelInThisRun, RepliesHaveTheSameBitsInEveryConfiguration) {
  const int count = FullRun() ? 200 : GetParam().quick_count;
  CheckThePromise(Folder(), GetParam().options, count, FullRun() ? count : count / 5);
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

INSTANTIATE_TEST_SUITE_P(Equality, TinyModel, testing::ValuesIn(AllNumerics()),
                         [](const auto& each) { return each.param.name; });

std::vector<Numerics> NumericsOfThisRun() {
  std::vector<Numerics> all = AllNumerics();
  std::erase_if(all, [](const Numerics& each) { return !FullRun() && each.quick_count == 0; });
  return all;
}

INSTANTIATE_TEST_SUITE_P(Equality, TinyModelInThisRun, testing::ValuesIn(NumericsOfThisRun()),
                         [](const auto& each) { return each.param.name; });

// vllm#36917
TEST(HybridModel, RequestsWithAndWithoutRoomForDraftsShareABatchAtTheLengthLimit) {
  std::vector<Request> requests;
  for (int length = 236; length < 256; ++length) {
    requests.push_back({.prompt = {std::vector(length, TokenId{10})},
                        .sampling = {.seed = static_cast<std::uint64_t>(length),
                                     .logit_bias = {{TokenId{10}, 1}},
                                     .allowed_token_ids = {TokenId{10}, TokenId{11}}},
                        .stopping = {.max_tokens = 256 - length},
                        .logprobs = 1});
  }
  const std::filesystem::path folder = Fixture("models/qwen3_5_moe");
  const auto expected = Server(folder, {}, {}).Run(requests);
  const auto actual =
      Server(folder, {}, {.at_once = 20, .batch_tokens = 8192, .speculation = kNgram})
          .Run(requests);
  for (int i = 0; i < Count(requests); ++i) {
    EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
    EXPECT_EQ(actual[i].usage.prompt_tokens + actual[i].usage.completion_tokens, 256);
  }
  const Usage& no_room = actual[18].usage;
  EXPECT_EQ(no_room.accepted_draft_tokens + no_room.rejected_draft_tokens, 0);
  EXPECT_GT(TotalUsage(actual).accepted_draft_tokens, 0);
  EXPECT_GT(TotalUsage(actual).rejected_draft_tokens, 0);
}

FULL_TEST(RealModel, RepliesHaveTheSameBitsInEveryConfiguration) {
  const auto folder = RealModel();
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  CheckThePromise(*folder, {}, 200, 4);
}

}  // namespace
}  // namespace lockstep::test

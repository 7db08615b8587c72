// The fingerprint covers every byte of the weights, and they stay as they were loaded.

#include <array>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "base/thread_pool.h"
#include "checkpoint/weight_digest.h"
#include "formats/checkpoint.h"

namespace lockstep::test {
namespace {

using Hashes = std::pair<std::uint64_t, std::uint64_t>;

std::vector<std::byte> RandomBytes(std::size_t count) {
  std::mt19937 random(count);
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

Hashes HashOf(const HostMatrix& matrix, const std::vector<int>& rows = {}, int parts = 1,
              int threads = 1) {
  ThreadPool pool(threads);
  Hashes hashes;
  for (int part = 0; part < parts; ++part) {
    WeightDigest digest(pool, part, parts);
    digest.AddMatrix(matrix, rows, Quantization::kNone);
    hashes = {digest.common(), hashes.second + digest.row_sum()};
  }
  return hashes;
}

TEST(WeightDigest, FollowsEveryByteOfAnEncodedMatrix) {
  // Five rows of 64 inputs, in blocks of 2 by 32.
  std::vector<std::byte> codes = RandomBytes(5 * 32);
  std::vector<std::byte> scales = RandomBytes(3 * 2 * 2);
  std::vector<std::byte> zero_points = RandomBytes(3 * 2);
  std::vector<std::int32_t> order(64);
  const Encoding encoding{.group_inputs = 32,
                          .group_outputs = 2,
                          .has_zero_points = true,
                          .has_input_order = true,
                          .scales = scales.data(),
                          .zero_points = reinterpret_cast<const std::uint8_t*>(zero_points.data()),
                          .input_order = order.data()};
  const HostMatrix matrix{.data = codes.data(), .outputs = 5, .inputs = 64, .encoding = encoding};
  std::set<Hashes> seen{HashOf(matrix)};
  for (const std::span<std::byte> bytes :
       {std::span(codes), std::span(scales), std::span(zero_points),
        std::as_writable_bytes(std::span(order))}) {
    for (std::byte& byte : bytes) {
      byte ^= std::byte{1};
      EXPECT_TRUE(seen.insert(HashOf(matrix)).second) << "byte " << &byte - bytes.data();
      byte ^= std::byte{1};
    }
  }
}

TEST(WeightDigest, FollowsTheOrderOfRowsAndOfMatrices) {
  const std::vector<std::byte> bytes = RandomBytes(2 * 8 * 4);
  const HostMatrix matrix{bytes.data(), DType::kFloat32, 2, 8};
  EXPECT_EQ(HashOf(matrix, {0, 1}), HashOf(matrix));
  EXPECT_NE(HashOf(matrix, {1, 0}), HashOf(matrix));

  const auto of_two_matrices = [&](int first, int second) {
    ThreadPool pool(1);
    WeightDigest digest(pool, 0, 1);
    for (const int row : {first, second}) digest.AddMatrix(matrix, {&row, 1}, Quantization::kNone);
    return digest.row_sum();
  };
  EXPECT_NE(of_two_matrices(0, 1), of_two_matrices(1, 0));
}

TEST(WeightDigest, DoesNotDependOnThreadsOrParts) {
  // The larger makes several tasks, and the smaller leaves some parts without a row.
  const std::vector<std::byte> bytes = RandomBytes(1001 * 250 * 4);
  for (const int outputs : {1001, 2}) {
    const HostMatrix matrix{bytes.data(), DType::kFloat32, outputs, 250};
    for (const auto& [parts, threads] : {std::pair{1, 3}, {2, 1}, {3, 2}, {7, 1}}) {
      EXPECT_EQ(HashOf(matrix, {}, parts, threads), HashOf(matrix)) << parts << " parts";
    }
  }
}

// Flips one bit in each tensor whose name has `part`. Returns how many such checkpoints started.
int ExpectEachTensorToCount(Checkpoint checkpoint, const std::string& part) {
  std::mt19937 random(1);
  std::set<std::string> seen{checkpoint.Info().fingerprint};
  for (auto& [name, entry] : checkpoint.tensors) {
    if (name.find(part) == std::string::npos || name.find("input_") != std::string::npos) continue;
    char& byte = entry.bytes[random() % entry.bytes.size()];
    byte ^= 0x10;
    try {
      EXPECT_TRUE(seen.insert(checkpoint.Info().fingerprint).second) << name;
    } catch (const ConfigError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(name));
    }
    byte ^= 0x10;
  }
  return Count(seen) - 1;
}

TEST(Fingerprint, FollowsEachTensorOfEveryKindOfLayer) {
  EXPECT_GT(ExpectEachTensorToCount(Checkpoint::OfFamily("llama"), ""), 25);
  EXPECT_GT(ExpectEachTensorToCount(Checkpoint::OfFamily("gpt_oss"), "layers.0."), 10);
  EXPECT_GT(ExpectEachTensorToCount(Checkpoint::OfFamily("qwen3_next"), "layers.0."), 10);
  EXPECT_GT(ExpectEachTensorToCount(Checkpoint::OfFamily("qwen4_exp"), ".ple_embedding."), 5);
  EXPECT_GT(ExpectEachTensorToCount(Checkpoint::OfFamily("deepseek_v32"), "layers.0.self_attn.k"),
            2);
}

TEST(Fingerprint, FollowsEachTensorOfEveryFormat) {
  for (const auto& folder : std::filesystem::directory_iterator(Fixture("formats"))) {
    if (!exists(folder.path() / "config.json")) continue;
    const std::string name = folder.path().filename();
    const std::string down = name.starts_with("minimax") ? ".w2." : "down_proj";
    EXPECT_GT(ExpectEachTensorToCount(Checkpoint(name), down), 0) << name;
  }
}

TEST(Fingerprint, FollowsTheQuantisersOwnFile) {
  const TempDir folder;
  std::filesystem::copy(Fixture("models/qwen3/config.json"), folder.path());
  std::set<std::string> seen;
  for (const std::string settings : {R"("FP8")", R"("FP8", "exclude_modules": ["lm_head"])",
                                     R"("FP8_PER_CHANNEL_PER_TOKEN")", R"("NVFP4")"}) {
    folder.Write("hf_quant_config.json", R"({"quantization": {"quant_algo": )" + settings + "}}");
    const auto executor = Load(folder.path(), {.dummy_weights = true});
    EXPECT_TRUE(seen.insert(executor->info().fingerprint).second) << settings;
  }
}

TEST(LoadedWeights, DoNotFollowAFileThatIsOverwrittenInPlace) {
  const std::vector<TokenId> tokens{TokenId{5}, TokenId{6}, TokenId{7}, TokenId{8}};
  for (const auto& folder : std::filesystem::directory_iterator(Fixture("formats"))) {
    if (!exists(folder.path() / "config.json")) continue;
    const Checkpoint checkpoint(folder.path().filename());
    const std::filesystem::path file = checkpoint.Write() / "model.safetensors";
    const auto executor = Load(file.parent_path());
    std::fstream(file, std::ios::in | std::ios::out) << std::string(file_size(file), '\0');
    EXPECT_TRUE(Score(*executor, tokens) == Score(*Load(folder.path()), tokens)) << folder.path();
  }
}

TEST(LoadedWeights, AreRefusedIfTheirFileWasWrittenMeanwhile) {
  const Checkpoint checkpoint("awq");
  const std::filesystem::path file = checkpoint.Write() / "model.safetensors";
  const auto source = OpenStoredTensors(file.parent_path());
  source->CheckUnchanged();
  last_write_time(file, last_write_time(file) + std::chrono::seconds(1));
  EXPECT_THAT([&] { source->CheckUnchanged(); }, IsRefusedWith("changed while it was loading"));
}

}  // namespace
}  // namespace lockstep::test

// The table of n-grams, which stays in its files, and the memo of its hash.

#include "checkpoint/host_table.h"

#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/rank_fault.h"
#include "base/thread_pool.h"
#include "checkpoint/hash_memo.h"
#include "formats/checkpoint.h"

namespace lockstep::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

const std::string kNgrams = "model.layers.0.ple.ple_embedding.";

Checkpoint::Entry OneFloat(float value) {
  return {"F32", {}, {reinterpret_cast<const char*>(&value), sizeof value}};
}

// The table outlives the source that it came from.
std::unique_ptr<HostTable> OpenTable(const Checkpoint& checkpoint, const TableShape& shape) {
  const auto source = OpenStoredTensors(checkpoint.Write());
  std::unique_ptr<HostTable> table = source->ClaimTable("t", shape);
  source->CheckAllClaimed();
  return table;
}

std::vector<float> RowsOf(const HostTable& table, const std::vector<std::int64_t>& rows,
                          int width) {
  ThreadPool threads(2);
  std::vector<float> values(rows.size() * width);
  table.Gather(threads, rows, values);
  return values;
}

// In E4M3, these codes are 1, 2, -1, 1.5, 0 and 448.
void StoreFp8Table(Checkpoint& checkpoint) {
  checkpoint.tensors = {{"t.shard_0.weight", {"F8_E4M3", {2, 2}, "\x38\x40\xB8\x3C"}},
                        {"t.shard_1.weight", {"F8_E4M3", {1, 2}, {"\x00\x7E", 2}}},
                        {"t.weight_scale", OneFloat(0.5F)}};
}

TEST(HostTable, ReadsFp8WithOneScaleAcrossShards) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen4");
  StoreFp8Table(checkpoint);
  const auto table = OpenTable(checkpoint, {.rows = 3, .width = 2, .shards = 2});
  EXPECT_THAT(RowsOf(*table, {2, 0, 1}, 2), ElementsAre(0, 224, 0.5F, 1, -0.5F, 0.75F));
}

TEST(HostTable, ReadsNvfp4AndHashesItInAnyParts) {
  const std::string codes = "\x10\x32\x54\x76\x98\xBA\xDC\xFE";
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen4");
  checkpoint.tensors = {{"t.shard_0.weight", {"U8", {1, 8}, codes}},
                        {"t.shard_0.weight_scale", {"F8_E4M3", {1, 1}, std::string(1, 0x38)}},
                        {"t.shard_1.weight", {"U8", {1, 8}, codes}},
                        {"t.shard_1.weight_scale", {"F8_E4M3", {1, 1}, std::string(1, 0x40)}},
                        {"t.weight_scale_2", OneFloat(3)}};
  const TableShape shape{.rows = 2, .width = 16, .shards = 3};
  const auto table = OpenTable(checkpoint, shape);
  EXPECT_THAT(RowsOf(*table, {1}, 16), ElementsAreArray<float>({0, 3, 6, 9, 12, 18, 24, 36, 0, -3,
                                                                -6, -9, -12, -18, -24, -36}));

  ThreadPool threads(1);
  const std::uint64_t whole = table->Hash(threads, 0, 1);
  EXPECT_EQ(table->Hash(threads, 0, 3) + table->Hash(threads, 1, 3) + table->Hash(threads, 2, 3),
            whole);
  for (auto& [name, entry] : checkpoint.tensors) {
    entry.bytes[0] ^= 1;
    EXPECT_NE(OpenTable(checkpoint, shape)->Hash(threads, 0, 1), whole) << name;
    entry.bytes[0] ^= 1;
  }
}

TEST(HostTable, SurvivesAFileThatIsReplacedButNotOneThatIsOverwritten) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen4");
  StoreFp8Table(checkpoint);
  const std::filesystem::path file = checkpoint.Write() / "model.safetensors";
  const auto replaced = OpenTable(checkpoint, {.rows = 3, .width = 2, .shards = 2});
  std::filesystem::remove(file);
  const auto overwritten = OpenTable(checkpoint, {.rows = 3, .width = 2, .shards = 2});
  std::ofstream(file) << "short";
  EXPECT_THAT(RowsOf(*replaced, {0}, 2), ElementsAre(0.5F, 1));
  EXPECT_THROW(RowsOf(*overwritten, {0}, 2), RankFault);
}

TEST(HostTable, TakesNoMemoryWithDummyWeights) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen4_moe");
  const std::int64_t small = checkpoint.Info({.dummy_weights = true}).weights.resident;
  checkpoint.config["ngram_vocab_size_base"] = 2'000'000'000;
  EXPECT_EQ(checkpoint.Info({.dummy_weights = true}).weights.resident, small);
}

TEST(NgramHash, FollowsFromTheConfigUnlessItIsStored) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen4_moe");
  checkpoint.config["seed"] = 8;
  EXPECT_LT(checkpoint.Error(), kTolerance);
  const auto is_of_hash = [](const auto& named) { return named.second.type == "I64"; };
  ASSERT_EQ(std::erase_if(checkpoint.tensors, is_of_hash), 6);
  EXPECT_GT(checkpoint.Error(), 100 * kTolerance);
  checkpoint.config["seed"] = 7;
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(NgramHash, MayNotReachBeyondTheTable) {
  for (const std::int64_t offset : {std::int64_t{-1}, std::int64_t{400}, INT64_MAX}) {
    Checkpoint checkpoint = Checkpoint::OfFamily("qwen4_moe");
    std::memcpy(checkpoint.tensors.at(kNgrams + "ngram_heads_offsets").bytes.data(), &offset,
                sizeof offset);
    EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("ngram_heads_offsets give head 0"));
  }
}

TEST(HashMemo, RecallsOnlyTheSameBytesOfAFileThatHasSettled) {
  const TempDir folder;
  std::uint64_t computed = 0;
  const auto recall = [&](const FileStamp& file, std::size_t offset = 0) {
    return RecallHash(folder.path() / "memos", file, offset, 10, [&] { return ++computed; });
  };
  const FileStamp old{.inode = 1, .size = 20, .written = 5, .changed = 5};
  EXPECT_EQ(recall(old), 1);
  EXPECT_EQ(recall(old), 1);
  EXPECT_EQ(recall(old, 10), 2);
  EXPECT_EQ(recall({.inode = 1, .size = 20, .written = 5, .changed = 6}), 3);

  const FileStamp unsettled{.inode = 1, .size = 20, .changed = INT64_MAX};
  EXPECT_EQ(recall(unsettled), 4);
  EXPECT_EQ(recall(unsettled), 5);

  for (const auto& memo : std::filesystem::directory_iterator(folder.path() / "memos")) {
    std::ofstream(memo.path()) << "1 2";
  }
  EXPECT_EQ(recall(old), 6);
  EXPECT_EQ(recall(old), 6);
}

}  // namespace
}  // namespace lockstep::test

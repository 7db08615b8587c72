#include "workers/identity.h"

#include <gtest/gtest.h>

#include "support/environment.h"

namespace lockstep::workers {
namespace {

TEST(CheckpointDigest, CoversTheFilesThatTheIndexNamesAndNoOthers) {
  const test::TempDir folder;
  folder.Write("model.safetensors.index.json", R"({"weight_map": {"a": "parts/a.safetensors"}})");
  folder.Write("parts/a.safetensors", "one");
  const auto digest = [&] { return CheckpointDigest(folder.path(), /*dummy_weights=*/false); };
  const std::uint64_t before = digest();
  folder.Write("unused.safetensors", "one");
  EXPECT_EQ(digest(), before);
  folder.Write("parts/a.safetensors", "two");
  EXPECT_NE(digest(), before);
}

}  // namespace
}  // namespace lockstep::workers

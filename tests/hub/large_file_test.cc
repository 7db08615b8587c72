// Files of over 50 GB. The mock only claims that size, and the part in the cache is a sparse file.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/remote.h"
#include "mock_hub.h"
#include "support/environment.h"

namespace lockstep {
namespace {

class LargeFile : public testing::Test {
 protected:
  static constexpr std::int64_t kSize = 60'000'000'005;

  LargeFile() {
    unsetenv("HF_HUB_OFFLINE");
    unsetenv("TRANSFORMERS_OFFLINE");
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", cache.path().c_str(), 1);
    setenv("HF_ENDPOINT", hub.url().c_str(), 1);
    hub.Publish(commit, {{"config.json", "config"}, {"model.safetensors", "small"}});
  }

  // The storage answers a request with `replies[range]`, and any other as the real one does.
  void Serve(const std::map<std::string, std::string>& replies) {
    hub.SetFault([=, this](const test::HttpRequest& request, std::string& reply) {
      if (request.path.starts_with("/storage/")) {
        reply = replies.contains(request.range) ? replies.at(request.range) : test::HttpReply(400);
      } else if (request.method == "HEAD" && request.path.ends_with("/model.safetensors")) {
        // This etag is no SHA-256, which spares the test from hashing the file.
        reply = test::HttpReply(
            302, fmt::format("X-Repo-Commit: {}\r\nX-Linked-Etag: {}\r\nX-Linked-Size: {}\r\n",
                             commit, etag, kSize));
      }
    });
  }

  static std::pair<std::string, std::string> Range(std::int64_t first, std::int64_t last,
                                                   const std::string& body) {
    const std::string header = fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, last, kSize);
    return {fmt::format("bytes={}-{}", first, last), test::HttpReply(206, header, body)};
  }

  std::filesystem::path ResumeFrom(std::int64_t offset) const {
    resize_file(cache.Write("models--acme--tiny/blobs/" + etag + ".incomplete", ""), offset);
    return ResolveModel("acme/tiny", HubFiles::kAll, {.cache = cache.path()}) / "model.safetensors";
  }

  const std::string commit = std::string(40, '1');
  const std::string etag = std::string(40, 'e');
  test::TempDir cache;
  test::MockHub hub;
};

TEST_F(LargeFile, IsAskedForInRangesFromItsFirstByte) {
  Serve({Range(0, 999'999'999, "cut")});
  const hub::Settings settings = hub::ReadSettings({});
  hub::Remote remote(settings, "acme/tiny");
  std::string received;
  remote.Read(remote.Look(commit, "model.safetensors"), 0,
              [&](std::int64_t /*position*/, std::string_view part) { received += part; });
  EXPECT_EQ(received, "cut");
}

TEST_F(LargeFile, IsJoinedFromItsRanges) {
  Serve({Range(kSize - 8, kSize - 6, "abc"), Range(kSize - 5, kSize - 1, "defgh")});
  SetLogLevel(LogLevel::kWarning);
  testing::internal::CaptureStderr();
  const std::filesystem::path file = ResumeFrom(kSize - 8);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::Not(testing::HasSubstr("again")));
  EXPECT_EQ(file_size(file), kSize);
  std::string end;
  std::ifstream(file).seekg(kSize - 8) >> end;
  EXPECT_EQ(end, "abcdefgh");
}

TEST_F(LargeFile, ThatIsRefusedGetsAdviceAndKeepsWhatHasArrived) {
  Serve({});
  EXPECT_THAT([&] { ResumeFrom(kSize - 8); },
              testing::ThrowsMessage<ConfigError>(
                  testing::ContainsRegex("model.safetensors has 60 GB.*hf download acme/tiny")));
  EXPECT_EQ(file_size(cache.path() / "models--acme--tiny/blobs" / (etag + ".incomplete")),
            kSize - 8);
}

}  // namespace
}  // namespace lockstep

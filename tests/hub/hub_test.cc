#include "checkpoint/hub.h"

#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "mock_hub.h"
#include "support/environment.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using test::HttpReply;
using test::HttpRequest;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kFirst = "1111111111111111111111111111111111111111";
constexpr const char* kSecond = "2222222222222222222222222222222222222222";
constexpr const char* kIndex = "model.safetensors.index.json";

bool IsStorage(const HttpRequest& request) { return request.path.starts_with("/storage/"); }

void Replace(std::string& text, const std::string& from, const std::string& to) {
  if (const auto at = text.find(from); at != text.npos) text.replace(at, from.size(), to);
}

class Hub : public testing::Test {
 protected:
  Hub() {
    SetLogLevel(LogLevel::kError);
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT",
          "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "XDG_CACHE_HOME"}) {
      unsetenv(name);
    }
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", (hub.url() + "/").c_str(), 1);
    for (int i = 0; weights.size() < 100'000; ++i) weights += std::to_string(i);
    weights.resize(100'000);
    files["model.safetensors"] = weights;
    hub.Publish(kFirst, files);
  }

  static fs::path Resolve(const HubOptions& options = {}) {
    return ResolveModel("acme/tiny", HubFiles::kAll, options);
  }

  static std::string Failure(const std::string& model = "acme/tiny",
                             const HubOptions& options = {}) {
    try {
      return "resolved to " + ResolveModel(model, HubFiles::kAll, options).string();
    } catch (const ConfigError& error) {
      return error.what();
    }
  }

  void ExpectWhole(const fs::path& folder) const {
    for (const auto& [name, content] : files) {
      EXPECT_TRUE(ReadTextFile(folder / name) == content) << name;
    }
  }

  void AlwaysReply(const std::string& text) {
    hub.SetFault([text](const HttpRequest&, std::string& reply) { reply = text; });
  }

  void EditReplies(const std::string& from, const std::string& to) {
    hub.SetFault([from, to](const HttpRequest&, std::string& reply) { Replace(reply, from, to); });
  }

  // Answers every request for the file `name` as a proxy would, with none of the hub's headers.
  void Block(const std::string& name, int status) {
    hub.SetFault([name, status](const HttpRequest& request, std::string& reply) {
      if (request.path.ends_with(name)) reply = HttpReply(status);
    });
  }

  static std::string WarningsOfResolve() {
    SetLogLevel(LogLevel::kWarning);
    testing::internal::CaptureStderr();
    EXPECT_THAT(Failure(), HasSubstr("resolved to"));
    SetLogLevel(LogLevel::kError);
    return testing::internal::GetCapturedStderr();
  }

  // The Range header of each request to storage.
  std::vector<std::string> TakeRanges() {
    std::vector<std::string> ranges;
    for (const HttpRequest& request : hub.TakeRequests()) {
      if (IsStorage(request)) ranges.push_back(request.range);
    }
    return ranges;
  }

  void LeavePartial(const std::string& content) const {
    home.Write("hub/models--acme--tiny/blobs/" + test::Sha256(weights) + ".incomplete", content);
  }

  void PublishShards(const std::string& second_name) {
    files.erase("model.safetensors");
    files[kIndex] = R"({"weight_map": {"a": "1.safetensors", "b": "1.safetensors", "c": ")" +
                    second_name + "\"}}";
    files["1.safetensors"] = weights;
    files["more/2.safetensors"] = "second";
    hub.Publish(kFirst, files);
  }

  test::TempDir home;
  const fs::path repo = home.path() / "hub/models--acme--tiny";
  std::string weights;
  test::MockHub::Files files = {
      {"config.json", "config"}, {"tokenizer.json", "tokenizer"}, {"chat_template.jinja", ""}};
  test::MockHub hub;
};

TEST_F(Hub, PathsNeverReachTheNetwork) {
  EXPECT_EQ(ResolveModel(home.path(), HubFiles::kAll, {}), home.path());
  EXPECT_THAT(Failure(home.Write("model.gguf", "")), HasSubstr("is a file"));
  for (const char* path :
       {"/no/such", "./absent", "../absent", "~/x", "a/b/c", "a/", "x.gguf", ""}) {
    EXPECT_THAT(Failure(path), HasSubstr("Cannot open the folder"));
  }
  EXPECT_THAT(Failure("acme/tiny", {.revision = "../../x"}), HasSubstr("not a revision"));
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());
}

TEST_F(Hub, DownloadsIntoTheLayoutOfHuggingfaceHub) {
  const fs::path folder = Resolve();
  EXPECT_EQ(folder, repo / "snapshots" / kFirst);
  ExpectWhole(folder);
  const std::string etag = test::Sha256(weights);
  EXPECT_EQ(fs::read_symlink(folder / "model.safetensors"), "../../blobs/" + etag);
  EXPECT_EQ(ReadTextFile(repo / "refs/main"), kFirst);
  EXPECT_TRUE(fs::exists(repo / ".no_exist" / kFirst / "generation_config.json"));
  EXPECT_TRUE(fs::exists(home.path() / "hub/.locks/models--acme--tiny" / (etag + ".lock")));

  int by_branch = 0;
  for (const HttpRequest& request : hub.TakeRequests()) {
    by_branch += request.path.find("/main/") != std::string::npos;
  }
  EXPECT_EQ(by_branch, 1);
}

TEST_F(Hub, TheMostSpecificSettingPlacesTheCache) {
  const auto cache_of = [](const fs::path& folder) {
    return folder.parent_path().parent_path().parent_path();
  };
  setenv("XDG_CACHE_HOME", (home.path() / "xdg").c_str(), 1);
  EXPECT_EQ(cache_of(Resolve()), home.path() / "hub");
  unsetenv("HF_HOME");
  EXPECT_EQ(cache_of(Resolve()), home.path() / "xdg/huggingface/hub");
  setenv("HF_HUB_CACHE", (home.path() / "own").c_str(), 1);
  EXPECT_EQ(cache_of(Resolve()), home.path() / "own");
  EXPECT_EQ(cache_of(Resolve({.cache = home.path() / "flag"})), home.path() / "flag");
}

TEST_F(Hub, AWarmStartCostsOneRequestAndAPinnedOneNone) {
  const fs::path folder = Resolve();
  hub.TakeRequests();
  EXPECT_EQ(Resolve(), folder);
  EXPECT_THAT(hub.TakeRequests(), SizeIs(1));
  EXPECT_EQ(Resolve({.revision = kFirst}), folder);
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());

  EXPECT_EQ(Resolve({.revision = "refs/pr/1"}), folder);
  EXPECT_EQ(ReadTextFile(repo / "refs/refs/pr/1"), kFirst);
}

TEST_F(Hub, MetadataLeavesTheWeightsAndNeedsNoConfig) {
  EXPECT_TRUE(fs::exists(ResolveModel("acme/tiny", HubFiles::kMetadata, {}) / "config.json"));
  EXPECT_THAT(TakeRanges(), IsEmpty());

  hub.Publish(kSecond, {{"tokenizer.json", "alone"}});
  EXPECT_EQ(ReadTextFile(ResolveModel("acme/tiny", HubFiles::kMetadata, {}) / "tokenizer.json"),
            "alone");
  EXPECT_THAT(Failure(), HasSubstr("does not offer config.json"));
}

TEST_F(Hub, FetchesTheWeightsOfOneLayout) {
  files["params.json"] = files["tekken.json"] = "{}";
  files["consolidated.safetensors"] = "native";
  hub.Publish(kFirst, files);
  const fs::path folder = repo / "snapshots" / kFirst;
  EXPECT_EQ(Resolve({.layout = ModelLayout::kMistral}), folder / "params.json");
  EXPECT_EQ(ReadTextFile(folder / "consolidated.safetensors"), "native");
  EXPECT_TRUE(fs::exists(folder / "tekken.json"));
  EXPECT_FALSE(fs::exists(folder / "model.safetensors"));
  EXPECT_EQ(Resolve(), folder);
  ExpectWhole(folder);
}

TEST_F(Hub, FetchesMistralsTokenizerBesideTheOtherLayout) {
  files["config.json"] = R"({"model_type": "mistral3"})";
  files["params.json"] = files["tekken.json"] = "{}";
  hub.Publish(kFirst, files);
  EXPECT_EQ(Resolve(), repo / "snapshots" / kFirst);
  ExpectWhole(repo / "snapshots" / kFirst);
}

TEST_F(Hub, TakesMistralsLayoutIfThereIsNoOther) {
  EXPECT_THAT(Failure("acme/tiny", {.layout = ModelLayout::kMistral}),
              HasSubstr("does not offer params.json"));
  files = {{"params.json", "{}"},
           {"tokenizer.json", "{}"},
           {"tekken.json", "{}"},
           {"consolidated.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors"}})"},
           {"1.safetensors", weights}};
  hub.Publish(kSecond, files);
  EXPECT_EQ(Resolve(), repo / "snapshots" / kSecond / "params.json");
  ExpectWhole(repo / "snapshots" / kSecond);
}

TEST_F(Hub, FetchesRanksWhereThereIsNoTokenizerJson) {
  files.erase("tokenizer.json");
  files["tiktoken.model"] = "ranks";
  hub.Publish(kFirst, files);
  ExpectWhole(Resolve());
}

TEST_F(Hub, ANewCommitReusesUnchangedBlobs) {
  Resolve();
  hub.TakeRequests();
  files["config.json"] = "changed";
  hub.Publish(kSecond, files);
  ExpectWhole(Resolve());
  EXPECT_EQ(ReadTextFile(repo / "refs/main"), kSecond);
  EXPECT_THAT(TakeRanges(), IsEmpty());
}

TEST_F(Hub, DownloadsEachShardOnceAndRestoresADeletedOne) {
  PublishShards("more/2.safetensors");
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), SizeIs(2));
  fs::remove(repo / "blobs" / test::Sha256("second"));
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), SizeIs(1));
}

TEST_F(Hub, FetchesTorchsFileOnlyIfThereAreNoSafetensors) {
  files["pytorch_model.bin"] = "pickled";
  hub.Publish(kFirst, files);
  EXPECT_FALSE(fs::exists(Resolve() / "pytorch_model.bin"));

  files.erase("model.safetensors");
  hub.Publish(kSecond, files);
  ExpectWhole(Resolve());
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(Resolve(), repo / "snapshots" / kSecond);
}

TEST_F(Hub, AnAbsentShardIsNamedBeforeAnyIsDownloaded) {
  PublishShards("3.safetensors");
  EXPECT_THAT(Failure(), HasSubstr("does not offer 3.safetensors"));
  EXPECT_THAT(TakeRanges(), IsEmpty());
}

TEST_F(Hub, TheIndexDecidesEvenBesideModelSafetensors) {
  files[kIndex] = R"({"weight_map": {"a": "model.safetensors", "b": "model_mtp.safetensors"}})";
  files["model_mtp.safetensors"] = "head";
  hub.Publish(kFirst, files);
  const fs::path folder = Resolve();
  ExpectWhole(folder);

  // Another tool may have fetched the one file alone.
  fs::remove(folder / kIndex);
  fs::remove(folder / "model_mtp.safetensors");
  ExpectWhole(Resolve({.revision = kFirst}));
}

TEST_F(Hub, AnIndexWithoutAnyShardGivesWayToModelSafetensors) {
  files[kIndex] = R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})";
  hub.Publish(kFirst, files);
  const fs::path folder = Resolve();
  ExpectWhole(folder);
  hub.TakeRequests();
  EXPECT_EQ(Resolve({.revision = kFirst}), folder);
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());
}

TEST_F(Hub, ShardsThatAreNotYetCachedDoNotGiveWay) {
  files[kIndex] = R"({"weight_map": {"a": "1.safetensors"}})";
  files.erase("model.safetensors");
  files["1.safetensors"] = "shard";
  hub.Publish(kFirst, files);
  const fs::path folder = Resolve();
  fs::remove(folder / "1.safetensors");
  std::ofstream(folder / "model.safetensors") << "from another tool";
  EXPECT_TRUE(fs::exists(Resolve({.revision = kFirst}) / "1.safetensors"));
}

TEST_F(Hub, DownloadsTorchsShards) {
  files.erase("model.safetensors");
  files["pytorch_model.bin.index.json"] = R"({"weight_map": {"a": "1.bin", "b": "2.bin"}})";
  files["1.bin"] = "first";
  files["2.bin"] = "second";
  hub.Publish(kFirst, files);
  const fs::path folder = Resolve();
  ExpectWhole(folder);
  fs::remove(folder / "2.bin");
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(Failure(), HasSubstr("lacks 2.bin"));
}

TEST_F(Hub, FetchesTheTemplateForTools) {
  files["additional_chat_templates/tool_use.jinja"] = "tools";
  hub.Publish(kFirst, files);
  ExpectWhole(Resolve());
}

TEST_F(Hub, FetchesVocabAndMergesOnlyInPlaceOfTokenizerJson) {
  files.insert({{"vocab.json", "vocab"}, {"merges.txt", "merges"}});
  hub.Publish(kFirst, files);
  EXPECT_FALSE(exists(Resolve() / "vocab.json"));
  files.erase("tokenizer.json");
  hub.Publish(kSecond, files);
  ExpectWhole(Resolve());
}

TEST_F(Hub, FetchesTheSettingsOfQuantizers) {
  for (const char* name :
       {"quantize_config.json", "quant_config.json", "quantization_config.json"}) {
    files[name] = name;
  }
  hub.Publish(kFirst, files);
  ExpectWhole(Resolve());
}

TEST_F(Hub, AnAdapterStopsTheStartBeforeTheWeightsAreFetched) {
  files["adapter_config.json"] = "{}";
  hub.Publish(kFirst, files);
  EXPECT_THAT(Failure(), HasSubstr("describes an adapter"));
  EXPECT_THAT(TakeRanges(), IsEmpty());
  hub.Publish(kSecond, {{"adapter_config.json", "{}"}});
  EXPECT_THAT(Failure(), HasSubstr("describes an adapter"));
}

TEST_F(Hub, AProxysAnswerStopsTheStartAndIsNotRemembered) {
  PublishShards("more/2.safetensors");
  for (const int status : {403, 404}) {
    for (const char* name : {"chat_template.jinja", "generation_config.json", kIndex}) {
      fs::remove_all(repo);
      Block(name, status);
      EXPECT_THAT(Failure(), AllOf(HasSubstr(name), HasSubstr("proxy")));
      EXPECT_FALSE(fs::exists(repo / ".no_exist" / kFirst / name));
      hub.SetFault(nullptr);
      ExpectWhole(Resolve());
    }
  }
}

TEST_F(Hub, AProxysAnswerStopsTheStartOfACachedModelToo) {
  fs::remove(Resolve() / "chat_template.jinja");
  Block("chat_template.jinja", 403);
  EXPECT_THAT(Failure(), HasSubstr("HTTP 403 for chat_template.jinja"));
}

TEST_F(Hub, AProxysPageNeverBecomesPartOfAFile) {
  hub.SetFault([sent = false](const HttpRequest& request, std::string& reply) mutable {
    if (request.method == "GET" && request.path == "/small/config.json" &&
        !std::exchange(sent, true)) {
      reply = HttpReply(200, "", "no");
    }
  });
  ExpectWhole(Resolve());
}

TEST_F(Hub, NoOutageIsTakenForAnAbsentFile) {
  files["generation_config.json"] = "defaults";
  hub.Publish(kFirst, files);
  for (int length = 1; length <= 5; ++length) {
    fs::remove_all(repo);
    hub.SetFault(
        [began = false, left = length](const HttpRequest& request, std::string& reply) mutable {
          began = began || request.path.ends_with("generation_config.json");
          if (began && left-- > 0) reply = HttpReply(403);
        });
    if (Failure().starts_with("resolved to")) ExpectWhole(repo / "snapshots" / kFirst);
    EXPECT_FALSE(fs::exists(repo / ".no_exist" / kFirst / "generation_config.json"));
  }
}

TEST_F(Hub, AnEmptyMarkIsCheckedOnceAndRemovedIfItIsWrong) {
  const fs::path folder = Resolve();
  const std::string marks = std::string("hub/models--acme--tiny/.no_exist/") + kFirst;
  fs::remove(folder / "chat_template.jinja");
  const fs::path wrong = home.Write(marks + "/chat_template.jinja", "");
  const fs::path right = home.Write(marks + "/generation_config.json", "");
  ExpectWhole(Resolve({.revision = kFirst}));
  EXPECT_FALSE(fs::exists(wrong));
  EXPECT_TRUE(fs::exists(right));
  hub.TakeRequests();
  Resolve({.revision = kFirst});
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());
}

TEST_F(Hub, AMirrorsAbsentFilesAreNamedAndAskedForAgain) {
  PublishShards("more/2.safetensors");
  for (const int status : {403, 404}) {
    fs::remove_all(repo);
    files.erase("generation_config.json");
    hub.Publish(kFirst, files);
    hub.SetFault([status](const HttpRequest&, std::string& reply) {
      if (reply.starts_with("HTTP/1.1 404")) reply = HttpReply(status);
    });
    EXPECT_THAT(WarningsOfResolve(), HasSubstr("generation_config.json"));
    EXPECT_FALSE(fs::exists(repo / ".no_exist"));
    files["generation_config.json"] = "defaults";
    hub.Publish(kFirst, files);
    ExpectWhole(Resolve());
  }
}

TEST_F(Hub, A403StopsTheStartOnAMirrorThatSays404) {
  hub.SetFault([](const HttpRequest& request, std::string& reply) {
    if (reply.starts_with("HTTP/1.1 404")) reply = HttpReply(404);
    if (request.path.ends_with("chat_template.jinja")) reply = HttpReply(403);
  });
  EXPECT_THAT(Failure(), HasSubstr("HTTP 403 for chat_template.jinja"));
}

TEST_F(Hub, AStartWithoutTheHubNamesTheFilesThatAreInDoubt) {
  fs::remove(Resolve() / "chat_template.jinja");
  AlwaysReply(HttpReply(403));
  EXPECT_THAT(WarningsOfResolve(), HasSubstr("asked for: chat_template.jinja."));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(WarningsOfResolve(), HasSubstr("asked for: chat_template.jinja."));
}

TEST_F(Hub, ResumesForAsLongAsCutConnectionsMakeProgress) {
  hub.SetFault([](const HttpRequest& request, std::string& reply) {
    if (IsStorage(request)) reply = reply.substr(0, reply.find("\r\n\r\n") + 4 + 15'000);
  });
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), ElementsAre("", "bytes=15000-", "bytes=30000-", "bytes=45000-",
                                        "bytes=60000-", "bytes=75000-", "bytes=90000-"));
}

TEST_F(Hub, StartsOverIfTheServerIgnoresTheRange) {
  LeavePartial(weights.substr(0, 500));
  hub.SetFault([this](const HttpRequest& request, std::string& reply) {
    if (IsStorage(request)) reply = HttpReply(200, "", weights);
  });
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), ElementsAre("bytes=500-"));
}

TEST_F(Hub, StartsOverIfThePartialFileWasDamaged) {
  LeavePartial("wrong");
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), ElementsAre("bytes=5-", ""));
}

TEST_F(Hub, RetriesAfterAnErrorAndAfterAStall) {
  setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
  hub.SetFault([seen = 0, stalled = false](const HttpRequest& request, std::string& reply) mutable {
    if (++seen == 1) reply = HttpReply(503);
    if (IsStorage(request) && !std::exchange(stalled, true)) reply.clear();
  });
  ExpectWhole(Resolve());
  EXPECT_GE(TakeRanges().size(), 2);
}

TEST_F(Hub, GivesUpOnAHubThatKeepsFailing) {
  AlwaysReply(HttpReply(503));
  EXPECT_THAT(Failure(), HasSubstr("HTTP 503"));
  EXPECT_THAT(hub.TakeRequests(), SizeIs(5));
}

TEST_F(Hub, WaitsAsLongAsTheHubAsksUnlessThatIsTooLong) {
  hub.SetFault([seen = 0](const HttpRequest&, std::string& reply) mutable {
    if (++seen == 1) reply = HttpReply(429, "RateLimit: \"resolvers\";r=0;t=1\r\n");
  });
  const auto began = std::chrono::steady_clock::now();
  ResolveModel("acme/tiny", HubFiles::kMetadata, {});
  EXPECT_GE(std::chrono::steady_clock::now() - began, std::chrono::seconds(1));

  hub.TakeRequests();
  AlwaysReply(HttpReply(429, "RateLimit: \"resolvers\"; r=5; t=1\r\nRetry-After: 3600\r\n"));
  EXPECT_THAT(Failure(), HasSubstr("a pause of 3600 s"));
  EXPECT_THAT(hub.TakeRequests(), SizeIs(1));
}

TEST_F(Hub, AFileThatTheHubDescribesIsNeverMarkedAbsent) {
  for (const int status : {403, 404}) {
    hub.SetFault([status](const HttpRequest& request, std::string& reply) {
      Replace(reply, "Location: /small/chat", "X-Linked-Etag: \"abc\"\r\nLocation: /small/chat");
      if (request.path == "/small/chat_template.jinja") reply = HttpReply(status);
    });
    EXPECT_THAT(Failure(), HasSubstr("chat_template.jinja"));
  }
  hub.SetFault(nullptr);
  ExpectWhole(Resolve());
}

TEST_F(Hub, WrongContentNeverEntersTheCache) {
  EditReplies("0123456789", "9876543210");
  EXPECT_THAT(Failure(), HasSubstr("SHA-256"));
  EditReplies("X-Linked-Size: 100000", "X-Linked-Size: 99");
  EXPECT_THAT(Failure(), HasSubstr("longer than the 99 bytes"));
  EXPECT_FALSE(fs::exists(repo / "blobs" / test::Sha256(weights)));
  hub.SetFault(nullptr);
  ExpectWhole(Resolve());
}

TEST_F(Hub, TwoStartsAtOnceShareOneDownload) {
  auto rival = std::async(std::launch::async, [] { return Resolve(); });
  ExpectWhole(Resolve());
  ExpectWhole(rival.get());
  EXPECT_THAT(TakeRanges(), SizeIs(1));
}

TEST_F(Hub, TheTokenGoesToTheHubAndNotToStorage) {
  const auto expect_token = [&](const std::string& header, const HubOptions& options) {
    fs::remove_all(repo);
    Resolve(options);
    int to_storage = 0;
    for (const HttpRequest& request : hub.TakeRequests()) {
      EXPECT_EQ(request.authorization, IsStorage(request) ? "" : header) << request.path;
      to_storage += IsStorage(request);
    }
    EXPECT_EQ(to_storage, 1);
  };
  expect_token("", {});
  home.Write("token", "from-file\n");
  expect_token("Bearer from-file", {});
  setenv("HF_TOKEN", "from-variable", 1);
  expect_token("Bearer from-variable", {});
  expect_token("Bearer from-flag", {.token = "from-flag"});
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  expect_token("", {});
  expect_token("Bearer from-flag", {.token = "from-flag"});
  EXPECT_THAT(Failure("acme/tiny", {.token = "a\r\nb"}), HasSubstr("line break"));
}

TEST_F(Hub, OfflineUsesOnlyTheCache) {
  setenv("HF_HUB_OFFLINE", "True", 1);
  EXPECT_THAT(Failure(), AllOf(HasSubstr("config.json"), HasSubstr("HF_HUB_OFFLINE")));

  // As huggingface_hub leaves it when told which files to fetch: with no marks for absent ones.
  const std::string snapshot = std::string("hub/models--acme--tiny/snapshots/") + kFirst;
  home.Write("hub/models--acme--tiny/refs/main", kFirst);
  home.Write(snapshot + "/config.json", "config");
  EXPECT_THAT(Failure(), HasSubstr("lacks model.safetensors"));
  home.Write(snapshot + "/model.safetensors", weights);
  EXPECT_EQ(Resolve(), home.path() / snapshot);
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());

  setenv("HF_HUB_OFFLINE", "0", 1);
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), IsEmpty());
}

TEST_F(Hub, FallsBackToTheCacheAfterOneAttempt) {
  const fs::path folder = Resolve();
  setenv("HF_HUB_ETAG_TIMEOUT", "1", 1);
  for (const std::string& reply : {HttpReply(500), HttpReply(401), HttpReply(200), std::string()}) {
    hub.TakeRequests();
    AlwaysReply(reply);
    EXPECT_EQ(Resolve(), folder);
    EXPECT_THAT(hub.TakeRequests(), SizeIs(1));
  }
}

TEST_F(Hub, AnUnfinishedUpdateLeavesTheOldCommitInUse) {
  const fs::path folder = Resolve();
  files.erase("model.safetensors");
  hub.Publish(kSecond, files);
  EXPECT_EQ(ResolveModel("acme/tiny", HubFiles::kMetadata, {}), repo / "snapshots" / kSecond);
  EXPECT_EQ(Resolve(), folder);
}

TEST_F(Hub, RefusalsGiveTheCauseAndTheRemedy) {
  EXPECT_THAT(Failure("acme/other"), AllOf(HasSubstr("Check the name"), HasSubstr("HF_TOKEN")));
  EXPECT_THAT(Failure("acme/tiny", {.revision = "v9"}), HasSubstr("has no revision 'v9'"));
  AlwaysReply(HttpReply(403, "X-Error-Code: GatedRepo\r\n"));
  EXPECT_THAT(Failure(), AllOf(HasSubstr("is gated"), HasSubstr("HF_TOKEN")));
  AlwaysReply(HttpReply(302, "Location: /again\r\n"));
  EXPECT_THAT(Failure(), HasSubstr("redirects more than"));
  AlwaysReply(HttpReply(302, "Location: file://" + home.Write("local", "").string() + "\r\n"));
  EXPECT_THAT(Failure(), HasSubstr("not a web address"));
  EXPECT_FALSE(fs::exists(repo));
}

TEST_F(Hub, ADiskThatIsTooSmallOrFailsIsNamed) {
  EditReplies("X-Linked-Size: 100000", "X-Linked-Size: 17592186044416");
  EXPECT_THAT(Failure(), AllOf(HasSubstr("The download needs"), HasSubstr("Free some space")));
  EXPECT_THAT(TakeRanges(), IsEmpty());
  hub.SetFault(nullptr);

  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{.rlim_cur = 4096, .rlim_max = limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = Failure();
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(message, AllOf(HasSubstr("Cannot write"), HasSubstr("HF_HOME")));
  ExpectWhole(Resolve());
  EXPECT_THAT(TakeRanges(), ElementsAre("", "bytes=4096-"));
}

TEST_F(Hub, NothingFromTheServerNamesAPlaceOutsideTheCache) {
  EditReplies(kFirst, "../../../outside");
  EXPECT_THAT(Failure(), HasSubstr("no valid commit"));
  EditReplies(test::Sha256(weights), "../../../outside");
  EXPECT_THAT(Failure(), HasSubstr("no valid etag"));
  hub.SetFault(nullptr);
  for (const fs::path& name : {fs::path("../../../../outside"), home.path() / "outside"}) {
    fs::remove_all(repo);
    PublishShards(name);
    EXPECT_THAT(Failure(), HasSubstr("not a file of the model"));
  }
  EXPECT_FALSE(fs::exists(home.path() / "outside"));
}

}  // namespace
}  // namespace lockstep

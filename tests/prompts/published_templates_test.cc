// Expected values come from vLLM's own code, through tools/reference/templates.py.

#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/sha.h>

#include "base/file.h"
#include "base/log.h"
#include "prompts/prompter.h"

namespace lockstep {
namespace {

std::string ShortHash(std::string_view text, int bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data());
  return fmt::format("{:02x}", fmt::join(hash.begin(), hash.begin() + bytes, ""));
}

class PublishedTemplates : public testing::Test {
 protected:
  PublishedTemplates() {
    SetLogLevel(LogLevel::kError);
    setenv(kDate, fixture.at("date").get<std::string>().c_str(), 1);
  }
  ~PublishedTemplates() override { unsetenv(kDate); }

  // The server makes up for what its own template refuses, moves or leaves out. So such a request
  // brings the template itself, and then gets exactly what that renders.
  void ExpectAsInVllm(const std::string& source, const std::string& expected) const {
    const ChatPrompter prompter(nullptr, {.special_tokens = fixture.at("special_tokens")},
                                {.chat_template = std::make_shared<ChatTemplate>(source),
                                 .chat_template_source = source,
                                 .trust_request_template = true},
                                nullptr);
    std::istringstream words(expected);
    for (const auto& [name, request] : fixture.at("requests").get_ref<const Json::object_t&>()) {
      std::string word;
      ASSERT_TRUE(words >> word);
      Json body = request;
      if (word == "-" || word.ends_with('?')) {
        if (name == "developer") continue;  // A request's own template gets that role unchanged.
        body["chat_template"] = source;
      }
      try {
        const std::string text = prompter.Render(ReadConversation(Field(body))).content.text;
        EXPECT_EQ(ShortHash(text, 3), word.substr(0, 6)) << name << " gave:\n" << text;
      } catch (const RequestError& error) {
        EXPECT_EQ(word, "-") << name << " was refused: " << error.what();
      }
    }
  }

  static constexpr const char* kDate = "VLLM_SYSTEM_START_DATE";
  const Json fixture = ReadJsonFile(test::Fixture("templates/requests.json"));
};

TEST_F(PublishedTemplates, RenderRequestsAsInVllm) {
  const auto files = test::FamilyTemplates();
  if (files.empty()) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to a folder with chat_templates/";
  for (const std::filesystem::path& file : files) {
    SCOPED_TRACE(file.filename().string());
    const std::string source = ReadTextFile(file);
    const std::string expected = fixture.at("templates").value(ShortHash(source, 6), "");
    ASSERT_NE(expected, "") << "This template is new. Run ./run reference templates.";
    EXPECT_NO_THROW(ExpectAsInVllm(source, expected));
  }
}

TEST_F(PublishedTemplates, GetContentAsPartsWhereVllmFindsALoopOverIt) {
  const Json& formats = fixture.at("content_formats");
  ASSERT_GT(formats.size(), 30);
  for (const auto& [source, format] : formats.get_ref<const Json::object_t&>()) {
    EXPECT_EQ(ChatTemplate(source).ExpectsContentParts(), format == "openai") << source;
  }
}

}  // namespace
}  // namespace lockstep

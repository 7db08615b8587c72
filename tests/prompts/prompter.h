#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "protocol/chat/chat_prompt.h"
#include "protocol/openai/chat_conversation.h"
#include "support/environment.h"
#include "text/tokenizer.h"

namespace lockstep::test {

// The tiny model's tokenizer with more added tokens, by default special if they hold a bar.
inline Tokenizer TokenizerWith(const std::vector<std::string>& spellings,
                               bool bars_are_special = true) {
  Json file = ReadJsonFile(Fixture("models/llama/tokenizer.json"));
  Json& added = file["added_tokens"];
  auto id = file["model"]["vocab"].size();
  for (const std::string& spelling : spellings) {
    const auto is_same = [&](const Json& token) { return token["content"] == spelling; };
    if (std::any_of(added.begin(), added.end(), is_same)) continue;
    const bool special = bars_are_special && spelling.find('|') != std::string::npos;
    added.push_back({{"id", id++}, {"content", spelling}, {"special", special}});
  }
  return Tokenizer(TempDir().Write("tokenizer.json", DumpJson(file)));
}

inline TokenizerConfig ConfigWith(const std::string& source) {
  return {.special_tokens = {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|im_end|>"}},
          .chat_templates = {{"default", source}}};
}

// The families' templates, or none if they are not at hand.
inline std::vector<std::filesystem::path> FamilyTemplates() {
  std::vector<std::filesystem::path> files;
  for (const char* name : {"chat_templates", "more_templates"}) {
    const auto folder = ExternalData(name);
    if (!folder || !exists(*folder) || (!files.empty() && !FullRun())) continue;
    for (const auto& entry : std::filesystem::directory_iterator(*folder)) files.push_back(entry);
  }
  return files;
}

}  // namespace lockstep::test

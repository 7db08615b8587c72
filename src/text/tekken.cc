#include "text/tekken.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "text/bpe/base64.h"
#include "text/bpe/json_field.h"
#include "text/tiktoken.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

int ReadTekkenVersion(const bpe::JsonField& field) {
  for (const int version : {3, 7, 11, 13, 15}) {
    if (field.RequiredString() == fmt::format("v{}", version)) return version;
  }
  field.Unsupported("Use the model's tokenizer.json, with --tokenizer-mode hf");
}

std::vector<std::string> ReadControlTokens(const bpe::JsonField& root, int version) {
  // Files up to version 7 may leave these out.
  constexpr std::array kFirstTokens{"<unk>",
                                    "<s>",
                                    "</s>",
                                    "[INST]",
                                    "[/INST]",
                                    "[AVAILABLE_TOOLS]",
                                    "[/AVAILABLE_TOOLS]",
                                    "[TOOL_RESULTS]",
                                    "[/TOOL_RESULTS]",
                                    "[TOOL_CALLS]",
                                    "[IMG]",
                                    "<pad>",
                                    "[IMG_BREAK]",
                                    "[IMG_END]",
                                    "[PREFIX]",
                                    "[MIDDLE]",
                                    "[SUFFIX]",
                                    "[SYSTEM_PROMPT]",
                                    "[/SYSTEM_PROMPT]",
                                    "[TOOL_CONTENT]"};
  const bpe::JsonField listed = root["special_tokens"];
  std::vector<std::string> tokens;
  if (listed.IsNull() && version <= 7) tokens.assign(kFirstTokens.begin(), kFirstTokens.end());
  for (const bpe::JsonField& token : (version > 7 ? listed.Required() : listed).Elements()) {
    token["rank"].Required().Int(Count(tokens), Count(tokens));
    tokens.push_back(token["token_str"].RequiredString());
  }
  constexpr int kMaxTokens = 1 << 16;
  const int count = root["config"]["default_num_special_tokens"]
                        .Required()
                        .Int(Count(tokens), kMaxTokens)
                        .value();
  while (Count(tokens) < count) tokens.push_back(fmt::format("<SPECIAL_{}>", tokens.size()));
  return tokens;
}

// The file lists more tokens than the model has.
std::vector<std::string> ReadRankedTokens(const bpe::JsonField& root, int controls) {
  const std::vector<bpe::JsonField> listed = root["vocab"].Required().Elements();
  const bpe::JsonField size = root["config"]["default_vocab_size"].Required();
  std::vector<std::string> ranked(size.Int(controls, controls + Count(listed)).value() - controls);
  for (int rank = 0; rank < Count(ranked); ++rank) {
    listed[rank]["rank"].Required().Int(rank, rank);
    const bpe::JsonField bytes = listed[rank]["token_bytes"];
    ranked[rank] = bpe::DecodeBase64(bytes.RequiredString());
    if (ranked[rank].empty()) bytes.Reject("must be Base64");
  }
  return ranked;
}

}  // namespace

std::unique_ptr<const Tokenizer> LoadTekken(const std::filesystem::path& file,
                                            TokenizerConfig& config) {
  Json definition;
  bpe::JsonField::Read(file, [&](const bpe::JsonField& root) {
    config.tekken_version = ReadTekkenVersion(root["config"]["version"]);
    if (const bpe::JsonField settings = root["model_settings_builder"]) {
      settings.ExpectObject();
      config.tekken_settings = DumpJson(settings.json());
    }
    const std::vector<std::string> controls = ReadControlTokens(root, config.tekken_version);
    definition = DefineTiktoken(root["config"]["pattern"].RequiredString(), controls,
                                ReadRankedTokens(root, Count(controls)), file);
    const auto assign = [&](const char* role, const char* spelling) {
      const auto found = std::ranges::find(controls, spelling);
      if (found == controls.end()) root["special_tokens"].Reject(fmt::format("lacks {}", spelling));
      config.special_tokens[role] = spelling;
      return found - controls.begin();
    };
    assign("eos_token", "</s>");
    Json& frame = definition["post_processor"];
    frame = ParseJson(R"({"type": "TemplateProcessing",
                          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]})");
    frame["special_tokens"]["<s>"]["ids"] = Json::array({assign("bos_token", "<s>")});
  });
  return std::make_unique<Tokenizer>(std::move(definition), file, config);
}

}  // namespace lockstep

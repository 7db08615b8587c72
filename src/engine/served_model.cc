#include "engine/served_model.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/generation_config.h"
#include "executor/local_executor.h"

namespace lockstep {
namespace {

// No one file is reliable: some configs leave out the token that ends a chat turn.
std::vector<TokenId> CollectEosTokens(const ServedModel& model) {
  std::vector<TokenId> listed = ReadEosTokens(model.folder);
  const auto& special = model.tokenizer_config.special_tokens;
  if (const auto spelling = special.find("eos_token"); spelling != special.end()) {
    if (const auto own = model.tokenizer->Find(spelling->second))
      listed.insert(listed.begin(), *own);
  }

  std::vector<TokenId> tokens;
  for (const TokenId token : listed) {
    const bool has_row = ToIndex(token) >= 0 && ToIndex(token) < model.executor->info().vocab_size;
    if (has_row && std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace

ServedModel LoadModel(const ModelOptions& options) {
  const HubFiles files = options.executor.dummy_weights ? HubFiles::kMetadata : HubFiles::kAll;
  ServedModel model{.folder = ResolveModel(options.model, files, options.hub)};

  std::filesystem::path tokenizer_folder = model.folder;
  if (options.tokenizer && *options.tokenizer != options.model) {
    const HubOptions latest{.cache = options.hub.cache, .token = options.hub.token};
    tokenizer_folder = ResolveModel(*options.tokenizer, HubFiles::kMetadata, latest);
  }
  const std::filesystem::path tokenizer_json = tokenizer_folder / "tokenizer.json";
  if (!std::filesystem::exists(tokenizer_json)) {
    throw ConfigError(
        "{} is missing. Name a model's folder or hub id, or one that has its tokenizer with "
        "--tokenizer.",
        tokenizer_json.string());
  }
  model.tokenizer = std::make_unique<Tokenizer>(tokenizer_json);
  model.tokenizer_config = ReadTokenizerConfig(tokenizer_folder);

  model.executor = CreateLocalExecutor(model.folder, options.executor);
  model.eos_tokens = CollectEosTokens(model);
  return model;
}

}  // namespace lockstep

#include "service/served_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "checkpoint/config.h"
#include "checkpoint/digest.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/quantization_config.h"
#include "executor/local_executor.h"
#include "service/other_hosts.h"
#include "workers/worker_executor.h"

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

// Files count by their names alone, so that a model keeps its digest in any folder.
std::uint64_t DigestTokenizer(const std::filesystem::path& tokenizer_json,
                              const TokenizerConfig& config) {
  Digest digest;
  digest.Add(ReadTextFile(tokenizer_json));
  digest.Add(static_cast<std::uint64_t>(config.chosen_class)).Add(std::uint64_t{config.legacy});
  for (const std::filesystem::path& file : config.files) {
    digest.Add(file.filename().string()).Add(ReadTextFile(file));
  }
  return digest.value();
}

void LoadTokenizer(const ServiceOptions& options, ServedModel& model) {
  std::filesystem::path folder = model.folder;
  if (options.tokenizer && *options.tokenizer != options.model) {
    const HubOptions latest{.cache = options.hub.cache, .token = options.hub.token};
    folder = ResolveModel(*options.tokenizer, HubFiles::kMetadata, latest);
  }
  const std::filesystem::path tokenizer_json = folder / "tokenizer.json";
  if (std::filesystem::exists(tokenizer_json)) {
    TokenizerConfig& config = model.tokenizer_config = ReadTokenizerConfig(folder);
    model.tokenizer = std::make_unique<Tokenizer>(tokenizer_json, config);
    model.tokenizer_digest = DigestTokenizer(tokenizer_json, config);
    // The tokenizer's own folder chose its class, but the model decides how a prompt is written.
    if (folder != model.folder) {
      config.model_type =
          Config::Read(model.folder / "config.json").FindText("model_type").value_or("");
    }
  } else if (options.executor.dummy_weights && !options.tokenizer) {
    LogWarning("There is no tokenizer: prompts must be token ids, and replies have no text.");
  } else {
    throw ConfigError(
        "{} is missing. Name a model's folder or hub id, or one that has its tokenizer with "
        "--tokenizer.",
        tokenizer_json.string());
  }
}

// A checkpoint says how it is stored, so naming a format only asserts that it is quantised. The
// name "fp8" is also that of something that can be done to one that is not.
ExecutorOptions ApplyStoredFormat(const ServiceOptions& options,
                                  const std::filesystem::path& folder) {
  ExecutorOptions executor = options.executor;
  if (!options.stored_format) return executor;
  const Config config = Config::Read(folder / "config.json").Within("text_config");
  const std::string method = QuantizationConfig::Read(config, folder).method();
  if (!method.empty()) {
    LogInfo("--quantization {} has no effect: the checkpoint runs as it is stored, in {}.",
            *options.stored_format, method);
    executor.quantization = Quantization::kNone;
  } else if (executor.quantization == Quantization::kNone) {
    throw ConfigError(
        "--quantization {} names the format of a quantised checkpoint, and {} is not one. Name "
        "such a checkpoint, or quantise this one while loading with int8, int4 or fp8.",
        *options.stored_format, options.model);
  }
  return executor;
}

// Models of one family name their reserved tokens differently, and may add some at the end.
void CheckSameTokens(const Tokenizer& target, const std::filesystem::path& drafter_json) {
  const Tokenizer drafter(drafter_json);
  const Vocabulary& ours = target.vocabulary();
  const Vocabulary& theirs = drafter.vocabulary();
  for (int id = 0; id < std::min(ours.size(), theirs.size()); ++id) {
    const TokenId token{id};
    if (ours.IsSpecial(token) || theirs.IsSpecial(token)) continue;
    if (ours.Bytes(token) == theirs.Bytes(token)) continue;
    throw ConfigError(
        "{}: the drafter has another tokenizer than the model. Its token {} is \"{:.40}\", and the "
        "model's \"{:.40}\". Use a drafter of the model's family.",
        drafter_json.string(), id, drafter.Spelling(token), target.Spelling(token));
  }
}

std::optional<DrafterOptions> ResolveDrafter(const ServiceOptions& options, HubFiles files,
                                             const Tokenizer* tokenizer) {
  const SpeculativeConfig& config = options.speculation;
  if (!options.allows_neural_drafter()) return std::nullopt;
  if (!config.model) return DrafterOptions{.method = config.method};

  HubOptions hub = options.hub;
  hub.revision = config.revision.value_or(HubOptions{}.revision);
  const std::filesystem::path folder = ResolveModel(*config.model, files, hub);
  if (const auto json = folder / "tokenizer.json"; tokenizer != nullptr && exists(json)) {
    CheckSameTokens(*tokenizer, json);
  }
  return DrafterOptions{config.method, folder};
}

// Downloads those of the drafter's `files` that are missing.
ExecutorOptions ExecutorOptionsOf(const ServiceOptions& options,
                                  const std::filesystem::path& folder, HubFiles files,
                                  const Tokenizer* tokenizer) {
  ExecutorOptions executor = ApplyStoredFormat(options, folder);
  executor.drafter = ResolveDrafter(options, files, tokenizer);
  return executor;
}

}  // namespace

const Vocabulary& ServedModel::vocabulary() const {
  static const Vocabulary empty(std::vector<Vocabulary::Entry>{});
  return tokenizer ? tokenizer->vocabulary() : empty;
}

ServedModel LoadModel(const ServiceOptions& options) {
  const HubFiles files = options.executor.dummy_weights ? HubFiles::kMetadata : HubFiles::kAll;
  ServedModel model{.folder = ResolveModel(options.model, files, options.hub)};

  LoadTokenizer(options, model);
  const ExecutorOptions executor =
      ExecutorOptionsOf(options, model.folder, files, model.tokenizer.get());
  model.executor = options.workers ? CreateWorkerExecutor(model.folder, executor, *options.workers,
                                                          LaunchOf(options))
                                   : CreateLocalExecutor(model.folder, executor);
  model.eos_tokens = CollectEosTokens(model);
  return model;
}

LoadPlan PlanModel(const ServiceOptions& options) {
  const auto folder = ResolveModel(options.model, HubFiles::kMetadata, options.hub);
  const ExecutorOptions executor = ExecutorOptionsOf(options, folder, HubFiles::kMetadata, nullptr);
  return PlanFromConfig(folder, executor, options.workers ? options.workers->ranks : 1);
}

}  // namespace lockstep

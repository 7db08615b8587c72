#include "service/served_model.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/hub.h"
#include "checkpoint/mistral/mistral_checkpoint.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "service/named_models.h"
#include "service/other_hosts.h"
#include "workers/worker_executor.h"

namespace lockstep {
namespace {

HubFiles FilesToLoad(const ServiceOptions& options) {
  return options.executor.dummy_weights ? HubFiles::kMetadata : HubFiles::kAll;
}

// Takes the union of every source, because some configs leave out the token that ends a chat turn.
std::vector<TokenId> CollectEosTokens(const Checkpoint& checkpoint, const ServedModel& model) {
  std::vector<TokenId> listed = ReadEosTokens(checkpoint);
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

// Returns the layout whose tokenizer a --tokenizer-mode asks for.
ModelLayout TokenizerLayout(std::string_view mode) {
  if (mode == "mistral") return ModelLayout::kMistral;
  return mode == "hf" || mode == "slow" ? ModelLayout::kTransformers : ModelLayout::kAuto;
}

LoadedTokenizer LoadTokenizer(const ServiceOptions& options, const Checkpoint& checkpoint) {
  if (options.executor.dummy_weights && !options.tokenizer && !checkpoint.HasTokenizer()) {
    LogWarning("There is no tokenizer: prompts must be token ids, and replies have no text.");
    return {};
  }
  const bool apart = options.tokenizer && *options.tokenizer != options.model;
  const ModelLayout layout = TokenizerLayout(options.chat.tokenizer_mode);
  const ModelLayout own = checkpoint.path().filename() == kParamsFile ? ModelLayout::kMistral
                                                                      : ModelLayout::kTransformers;
  std::filesystem::path path = checkpoint.path();
  if (apart || (layout != ModelLayout::kAuto && layout != own)) {
    HubOptions hub = options.hub;
    hub.layout = layout;
    if (apart) hub.revision = HubOptions{}.revision;
    path = ResolveModel(options.tokenizer.value_or(options.model), HubFiles::kMetadata, hub);
  }
  if (layout == ModelLayout::kAuto) path = PreferMistralsTokenizer(path);
  if (path == checkpoint.path()) return checkpoint.ReadTokenizer();

  LoadedTokenizer loaded = OpenCheckpoint(path)->ReadTokenizer();
  // The tokenizer's own checkpoint chose its class, but the model decides how a prompt is written.
  loaded.config.model_type = checkpoint.ReadConfig().FindText("model_type").value_or("");
  return loaded;
}

// What to do to the weights while loading. A checkpoint says how it is stored, so a flag that names
// a stored format only asserts that it is quantised. "fp8" names both a format and a way to
// quantise.
Quantization ChooseQuantization(const ServiceOptions& options, const Checkpoint& checkpoint) {
  const Quantization asked = options.executor.quantization;
  if (!options.stored_format) return asked;
  const std::string method =
      checkpoint.ReadQuantization(checkpoint.ReadConfig().Within("text_config")).method();
  if (!method.empty()) {
    LogInfo("--quantization {} has no effect: the checkpoint runs as it is stored, in {}.",
            *options.stored_format, method);
    return Quantization::kNone;
  }
  if (asked != Quantization::kNone) return asked;
  throw ConfigError(
      "--quantization {} names the format of a quantised checkpoint, and {} is not one. Name "
      "such a checkpoint, or quantise this one while loading with int8, int4 or fp8.",
      *options.stored_format, options.model);
}

// Models of one family name their reserved tokens differently, and may add some at the end, so only
// the ordinary tokens that both have are compared.
void CheckSameTokens(const Tokenizer& target, const Checkpoint& checkpoint) {
  const std::unique_ptr<const Tokenizer> drafter = checkpoint.ReadVocabulary();
  const Vocabulary& ours = target.vocabulary();
  const Vocabulary& theirs = drafter->vocabulary();
  for (int id = 0; id < std::min(ours.size(), theirs.size()); ++id) {
    const TokenId token{id};
    if (ours.IsSpecial(token) || theirs.IsSpecial(token)) continue;
    if (ours.Bytes(token) == theirs.Bytes(token)) continue;
    throw ConfigError(
        "{}: the drafter has another tokenizer than the model. Its token {} is \"{:.40}\", and the "
        "model's \"{:.40}\". Use a drafter of the model's family.",
        checkpoint.path().string(), id, drafter->Spelling(token), target.Spelling(token));
  }
}

std::optional<DrafterOptions> ResolveDrafter(const ServiceOptions& options, HubFiles files,
                                             const Tokenizer* tokenizer) {
  const SpeculativeConfig& config = options.speculation;
  if (!options.allows_neural_drafter() || !options.names_drafter()) return std::nullopt;
  if (!config.model) return DrafterOptions{.method = config.method};

  HubOptions hub = options.hub;
  hub.layout = ModelLayout::kAuto;
  hub.revision = config.revision.value_or(HubOptions{}.revision);
  const auto drafter = OpenCheckpoint(ResolveModel(*config.model, files, hub));
  if (tokenizer != nullptr && drafter->HasTokenizer()) CheckSameTokens(*tokenizer, *drafter);
  return DrafterOptions{config.method, drafter->path()};
}

// Downloads those of the drafter's `files` that are missing. `tokenizer` is the model's, or null.
ExecutorOptions ExecutorOptionsOf(const ServiceOptions& options, const Checkpoint& checkpoint,
                                  HubFiles files, const Tokenizer* tokenizer,
                                  DrafterChoice& drafters) {
  ExecutorOptions executor = options.executor;
  executor.quantization = ChooseQuantization(options, checkpoint);
  executor.drafter = ResolveDrafter(options, files, tokenizer);
  executor.drafter_candidates = drafters.Candidates([&](const Checkpoint& drafter) {
    if (tokenizer != nullptr && drafter.HasTokenizer()) CheckSameTokens(*tokenizer, drafter);
  });
  return executor;
}

std::int64_t StoredBytes(const Checkpoint& checkpoint) {
  std::int64_t bytes = 0;
  for (const std::filesystem::path& file : checkpoint.DecisiveFiles(/*with_weights=*/true)) {
    std::error_code gone;
    const std::uintmax_t size = file_size(file, gone);
    if (!gone) bytes += static_cast<std::int64_t>(size);
  }
  return bytes;
}

// The drafter is downloaded beside the model's weights. Being far smaller, it is there first.
FetchedModel FetchAsNamed(const ServiceOptions& options, DrafterWait wait) {
  auto drafters = std::make_unique<DrafterChoice>(options);
  bool downloaded = false;
  auto checkpoint = OpenCheckpoint(
      ResolveModel(options.model, FilesToLoad(options), options.hub, [&](std::int64_t bytes) {
        downloaded = true;
        drafters->BeginDownload(bytes);
      }));
  drafters->BeginDownload(StoredBytes(*checkpoint));
  if (wait == DrafterWait::kBrief) {
    drafters->AwaitDownloadBriefly(downloaded);
  } else {
    drafters->AwaitDownload();
  }
  return {options, std::move(checkpoint), std::move(drafters)};
}

// Returns the model's checkpoint, perhaps without its weights, and updates `options` to match.
std::unique_ptr<const Checkpoint> FetchMetadata(ServiceOptions& options) {
  const auto fetch = [&] {
    return OpenCheckpoint(ResolveModel(options.model, HubFiles::kMetadata, options.hub));
  };
  std::unique_ptr<const Checkpoint> checkpoint = fetch();
  if (const auto both = OptionsForVerifier(options, *checkpoint)) {
    options = *both;
    checkpoint = fetch();
  }
  options = WithSubfolderResolved(options, *checkpoint);
  return checkpoint;
}

}  // namespace

const Vocabulary& ServedModel::vocabulary() const {
  static const Vocabulary empty(std::vector<Vocabulary::Entry>{});
  return tokenizer ? tokenizer->vocabulary() : empty;
}

FetchedModel FetchModel(const ServiceOptions& options, DrafterWait wait) {
  FetchedModel fetched = FetchAsNamed(options, wait);
  const std::optional<ServiceOptions> both = OptionsForVerifier(options, *fetched.checkpoint);
  if (both) return FetchAsNamed(*both, wait);
  return fetched;
}

ServiceOptions ResolveNames(const ServiceOptions& options) {
  ServiceOptions resolved = options;
  FetchMetadata(resolved);
  return resolved;
}

ServedModel LoadModel(const ServiceOptions& options) {
  FetchedModel fetched = FetchModel(options);
  return LoadModel(fetched.options, *fetched.checkpoint, std::move(fetched.drafters));
}

ServedModel LoadModel(const ServiceOptions& options, const Checkpoint& checkpoint,
                      std::unique_ptr<DrafterChoice> drafters) {
  const ServiceOptions resolved = WithSubfolderResolved(options, checkpoint);
  LoadedTokenizer loaded = LoadTokenizer(options, checkpoint);
  ServedModel model{std::move(loaded.tokenizer), std::move(loaded.config), loaded.digest};
  const ExecutorOptions executor = ExecutorOptionsOf(resolved, checkpoint, FilesToLoad(options),
                                                     model.tokenizer.get(), *drafters);
  model.executor =
      options.workers
          ? CreateWorkerExecutor(checkpoint.path(), executor, *options.workers, LaunchOf(resolved))
          : std::make_unique<LocalExecutor>(LoadRunnerFrom(checkpoint, executor));
  drafters->Settle(model.executor->info().drafter_candidate);
  model.drafters = std::move(drafters);
  model.eos_tokens = CollectEosTokens(checkpoint, model);
  return model;
}

LoadPlan PlanModel(const ServiceOptions& options) {
  ServiceOptions resolved = options;
  const auto checkpoint = FetchMetadata(resolved);
  DrafterChoice drafters(resolved);
  return PlanFromConfig(
      *checkpoint, ExecutorOptionsOf(resolved, *checkpoint, HubFiles::kMetadata, nullptr, drafters),
      options.workers ? options.workers->ranks : 1);
}

}  // namespace lockstep

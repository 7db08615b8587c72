#include "cli/tuner.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "cli/launch_line.h"

namespace lockstep {
namespace {

using check::Contender;

bool SetsSpeculation(const FlagSet::Flag& flag) {
  return flag.name == "--speculative-config" || flag.name.starts_with("--spec-");
}

bool HasDefaultSettings(SpeculativeConfig config) {
  config.method.reset();
  return Describe(config) == Describe(SpeculativeConfig{});
}

// A copy in 4 bits needs weights that are stored unquantised, and run wider than that.
bool SelfCouldPay(const ServiceOptions& options, const Checkpoint& checkpoint) {
  const Config config = checkpoint.ReadConfig().Within("text_config");
  return options.executor.quantization != Quantization::kInt4 &&
         checkpoint.ReadQuantization(config).method().empty();
}

class Tuner {
 public:
  Tuner(const ServiceOptions& options, const FlagSet& flags, const CaseMaker& make_cases,
        int concurrency)
      : options_(options),
        flags_(flags),
        make_cases_(make_cases),
        fetched_(FetchModel(With({}), DrafterWait::kUntilDownloaded)),
        tuning_{.model = options.model, .concurrency = concurrency} {}

  check::Tuning Run() && {
    if (fetched_.options.model != options_.model) {
      throw ConfigError(
          "--tune compares the drafters of one model. Give {} as MODEL, and add "
          "--spec-model {}.",
          fetched_.options.model, options_.model);
    }
    // The user's own choice goes first, so that a mistake in it costs no wait.
    if (options_.names_drafter() || !HasDefaultSettings(options_.speculation)) TryGiven();
    TryDefault();
    TryOther({.method = DraftMethod::kNgram}, "--spec-method", "ngram");
    for (const auto& [id, folder] : fetched_.drafters->Cached()) {
      TryOther({.model = folder}, "--spec-model", id);
    }
    if (SelfCouldPay(options_, *fetched_.checkpoint)) {
      TryOther({.method = DraftMethod::kSelf}, "--spec-method", "self");
    }
    for (std::string& id : fetched_.drafters->Missing()) {
      if (id != options_.speculation.model) tuning_.not_tried.push_back(std::move(id));
    }
    for (const FlagSet::Flag& flag : flags_.flags()) {
      if (SetsSpeculation(flag) && !flag.origin.empty()) tuning_.config_origin = flag.origin;
    }
    return std::move(tuning_);
  }

 private:
  ServiceOptions With(SpeculativeConfig speculation) const {
    ServiceOptions options = options_;
    options.speculation = std::move(speculation);
    return options;
  }

  std::string LaunchLine(bool with_given, const std::vector<std::string>& extra = {}) const {
    const auto keep = [&](const FlagSet::Flag& flag) {
      return flag.group != kCheckFlags && (with_given || !SetsSpeculation(flag));
    };
    return WriteLaunchLine(flags_, keep, extra);
  }

  static std::string NameOfLoaded(const Service& service) {
    const SpeculativeConfig& config = service.engine_options().speculation;
    const std::string& chosen = service.model().drafters->chosen();
    if (!config.enabled()) return "off";
    if (!chosen.empty()) return chosen;
    if (config.subfolder) return *config.subfolder;
    return config.model.value_or(std::string(NameOf(config.method.value_or(DraftMethod::kNgram))));
  }

  // The row that has measured this drafter with the default settings, if any has.
  Contender* FindTried(const std::string& name) {
    for (Contender& each : tuning_.contenders) {
      const bool differs = each.is_given && !HasDefaultSettings(options_.speculation);
      if (each.name == name && !differs) return &each;
    }
    return nullptr;
  }

  void Measure(const Service& service, Contender contender) {
    const ServedModel& model = service.model();
    if (const auto& drafter = model.executor->info().drafter) contender.method = drafter->method;
    contender.is_lookups =
        contender.name == "ngram" && HasDefaultSettings(service.engine_options().speculation);
    contender.trial =
        check::RunTrial(contender.name, *model.executor, model.vocabulary(),
                        service.engine_options(), make_cases_(service), tuning_.concurrency);
    tuning_.contenders.push_back(std::move(contender));
  }

  void TryGiven() {
    const Service service(options_, *fetched_.checkpoint);
    Measure(service,
            {.name = NameOfLoaded(service), .launch_line = LaunchLine(true), .is_given = true});
  }

  void TryDefault() {
    const Service service(With({}), *fetched_.checkpoint);
    const std::string name = NameOfLoaded(service);
    if (Contender* tried = FindTried(name)) {
      tried->is_default = true;
    } else {
      Measure(service, {.name = name, .launch_line = LaunchLine(false), .is_default = true});
    }
  }

  void TryOther(SpeculativeConfig speculation, const std::string& flag, const std::string& name) {
    if (FindTried(name) != nullptr) return;
    Contender contender{.name = name, .launch_line = LaunchLine(false, {flag, name})};
    const bool is_needed = speculation.method == DraftMethod::kNgram;
    try {
      const Service service(With(std::move(speculation)), *fetched_.checkpoint);
      Measure(service, contender);
    } catch (const ConfigError& error) {
      if (is_needed) throw;
      contender.error = error.what();
      tuning_.contenders.push_back(std::move(contender));
    }
  }

  const ServiceOptions& options_;
  const FlagSet& flags_;
  const CaseMaker& make_cases_;
  const FetchedModel fetched_;
  check::Tuning tuning_;
};

}  // namespace

check::Tuning TryDrafters(const ServiceOptions& options, const FlagSet& flags,
                          const CaseMaker& make_cases, int concurrency) {
  if (options.workers && options.workers->nodes > 1) {
    throw ConfigError(
        "--tune loads the model several times, which other hosts cannot follow. Tune on one host, "
        "or run `lockstep check` for each drafter.");
  }
  return Tuner(options, flags, make_cases, concurrency).Run();
}

}  // namespace lockstep

#include "models/rope.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "base/ids.h"
#include "base/json.h"
#include "ops/math.h"

namespace lockstep {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kMinTheta = 2;
constexpr double kMaxTheta = 1e18;
constexpr double kMinFactor = 1e-6;
constexpr double kMaxFactor = 1e6;
constexpr std::string_view kTrainedLength = "original_max_position_embeddings";
constexpr std::string_view kTheta = "rope_theta";
constexpr std::string_view kShare = "partial_rotary_factor";
constexpr std::string_view kProportional = "proportional";

// Reads a setting that may also stand outside the parameters. Refuses to drop a value that only a
// replaced "rope_parameters" has, since the model was surely trained with it.
double ReadBaseSetting(const Config& config, const Config& parameters, std::string_view key,
                       double min, double max, double fallback) {
  if (const auto own = parameters.FindNumber(key, min, max)) return *own;
  const double value = config.FindNumber(key, min, max).value_or(fallback);
  const std::optional<Config> replaced = config.FindSection("rope_parameters");
  if (replaced && replaced->FindNumber(key, min, max).value_or(value) != value) {
    replaced->Refuse(key, R"("rope_scaling" replaces that whole object. Put all RoPE settings )"
                          R"(in "rope_parameters", and remove "rope_scaling")");
  }
  return value;
}

double ReadTheta(const Config& config, const Config& parameters, const RopeDefaults& defaults) {
  const double theta =
      ReadBaseSetting(config, parameters, kTheta, kMinTheta, kMaxTheta, defaults.theta);
  // Only old configs leave the base out. In others, an override has replaced it by mistake.
  if (const Config stated = config.Within("rope_parameters");
      config.Has("rope_parameters") && !parameters.Has(kTheta) && !stated.Has(kTheta)) {
    stated.Refuse(kTheta, "it is required");
  }
  return theta;
}

int ReadRotatedWidth(const Config& config, const Config& parameters, int head_dim,
                     const RopeDefaults& defaults) {
  const Config& origin = parameters.Has(kShare) ? parameters : config;
  const double share =
      ReadBaseSetting(config, parameters, kShare, 0, 1, defaults.share.value_or(1));
  if (!defaults.share) {
    if (share != 1) origin.Refuse(kShare, "this family supports only 1");
    // vLLM knows the share by two more names.
    for (const char* key : {"rotary_pct", "rotary_emb_fraction"}) {
      if (config.FindNumber(key, 0, 1).value_or(1) != 1)
        config.Refuse(key, "this family supports only 1");
    }
  }
  const auto width = static_cast<int>(head_dim * share);
  if (width == 0 || width % 2 != 0) {
    origin.Refuse(kShare, fmt::format("the rotated width, here {} of {}, must be even and above 0",
                                      width, head_dim));
  }
  if (const int stated = parameters.FindInt("rope_dim", 0, INT_MAX).value_or(0);
      stated != 0 && stated != width) {
    parameters.Refuse("rope_dim", fmt::format(R"(the rotated width is {}. Set it with "{}" alone)",
                                              width, kShare));
  }
  return width;
}

std::string ReadType(const Config& parameters, const RopeDefaults& defaults = {}) {
  for (const char* layers : {"full_attention", "sliding_attention", "linear_attention"}) {
    if (!parameters.Has(layers)) continue;
    parameters.Refuse(layers,
                      "RoPE settings for each kind of layer are not supported in this family");
  }
  if (parameters.FindFlag("use_fope").value_or(false)) {
    parameters.Refuse("use_fope", "Fourier position embeddings are not supported");
  }
  const std::string_view key = parameters.Spelling({"rope_type", "type"});
  // A factor without a type would have no effect, which cannot be what was meant.
  std::string type = parameters.Has("factor") ? parameters.Text(key)
                                              : parameters.FindText(key).value_or("default");
  // Text has equal positions on all axes of a multimodal RoPE.
  if (type == "mrope") return "default";
  // Phi-3's first configs had two other names for LongRoPE.
  if (defaults.allows_long_rope &&
      (type == "longrope" || type == "su" || (type == "yarn" && parameters.Has("long_factor")))) {
    return "longrope";
  }
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn" &&
      type != kProportional) {
    parameters.Refuse(key, "only default, linear, llama3, yarn and proportional are supported");
  }
  return type;
}

// Returns the positions in which each pair turns by one radian.
std::vector<float> Periods(double theta, int width) {
  std::vector<float> periods(width / 2);
  for (int i = 0; i < Count(periods); ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(width);
    periods[i] = static_cast<float>(math::Pow(static_cast<float>(theta), exponent));
  }
  return periods;
}

// Slows the pairs that turn less than `low` times in the trained length, keeps those that turn more
// than `high` times, and blends between them.
void ScaleAsLlama3(const Config& config, float factor, int trained, RopeSpec& rope) {
  const double low = config.Number("low_freq_factor", kMinFactor, kMaxFactor);
  const double high = config.Number("high_freq_factor", kMinFactor, kMaxFactor);
  if (high <= low) config.Refuse("high_freq_factor", "it must exceed \"low_freq_factor\"");
  for (float& frequency : rope.frequencies) {
    const float wavelength = 1 / frequency * static_cast<float>(kTurn);
    const float turns = 1 / wavelength * static_cast<float>(trained);
    const float kept =
        std::clamp((turns - static_cast<float>(low)) / static_cast<float>(high - low), 0.0F, 1.0F);
    frequency = (1 - kept) * frequency / factor + kept * frequency;
  }
}

double YarnMagnitude(double factor, double weight) { return 0.1 * weight * math::Log(factor) + 1; }

double ReadYarnMagnitude(const Config& config, double factor) {
  if (const auto stated = config.FindNumber("attention_factor", kMinFactor, kMaxFactor))
    return *stated;
  const double own = config.FindNumber("mscale", 0, kMaxFactor).value_or(0);
  const double of_all = config.FindNumber("mscale_all_dim", 0, kMaxFactor).value_or(0);
  return own != 0 && of_all != 0 ? YarnMagnitude(factor, own) / YarnMagnitude(factor, of_all)
                                 : YarnMagnitude(factor, 1);
}

// Does the same as ScaleAsLlama3 with a blend that is linear in the pair's index, and with sharper
// attention.
void ScaleAsYarn(const Config& config, double theta, double factor, int trained,
                 const std::vector<float>& periods, RopeSpec& rope) {
  const int pairs = Count(periods);
  const auto pair_that_turns = [&](const char* key, double fallback) {
    const double turns = config.FindNumber(key, kMinFactor, kMaxFactor).value_or(fallback);
    return pairs * math::Log(trained / (turns * kTurn)) / math::Log(theta);
  };
  double first = pair_that_turns("beta_fast", 32);
  double last = pair_that_turns("beta_slow", 1);
  if (config.FindFlag("truncate").value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2.0 * pairs - 1);
  const auto width = static_cast<float>(last == first ? 0.001 : last - first);

  for (int i = 0; i < pairs; ++i) {
    const float ramp = (static_cast<float>(i) - static_cast<float>(first)) / width;
    const float kept = 1 - std::clamp(ramp, 0.0F, 1.0F);
    const float slowed = 1 / (static_cast<float>(factor) * periods[i]);
    rope.frequencies[i] = slowed * (1 - kept) + rope.frequencies[i] * kept;
  }
  rope.magnitude = static_cast<float>(ReadYarnMagnitude(config, factor));
}

// Slows each pair by a factor of its own. `length` is "short" or "long", and `stretch` is how many
// times the context has been lengthened.
RopeSpec ScaleAsLongRope(const Config& config, std::string_view length,
                         const std::vector<float>& periods, double stretch, int trained) {
  const std::string key = fmt::format("{}_factor", length);
  const std::vector<double> factors = config.FindNumbers(key, kMinFactor, kMaxFactor);
  if (factors.size() != periods.size()) {
    config.Refuse(key, fmt::format("it must hold {} numbers, one for each pair", periods.size()));
  }
  RopeSpec rope;
  for (int i = 0; i < Count(periods); ++i) {
    rope.frequencies.push_back(1 / (static_cast<float>(factors[i]) * periods[i]));
  }
  // vLLM reads the first of these keys, and transformers the second.
  const std::string own = fmt::format("{}_mscale", length);
  const double usual =
      stretch > 1 && trained > 1 ? std::sqrt(1 + math::Log(stretch) / math::Log(trained)) : 1;
  rope.magnitude = static_cast<float>(
      config.FindNumber(config.Spelling({own, "attention_factor"}), kMinFactor, kMaxFactor)
          .value_or(usual));
  return rope;
}

Rope MakeLongRope(const Config& settings, const std::vector<float>& periods, int stated,
                  int trained) {
  const double stretch = settings.FindNumber("factor", kMinFactor, kMaxFactor)
                             .value_or(static_cast<double>(stated) / trained);
  return {.spec = ScaleAsLongRope(settings, "short", periods, stretch, trained),
          .positions = std::min({trained, stated, kMaxPositions}),
          .long_rope = LongRope{ScaleAsLongRope(settings, "long", periods, stretch, trained),
                                std::min(stated, kMaxPositions)}};
}

// The pairs and their frequencies are those of a whole head, but only the fastest `share` turn.
RopeSpec MakeProportionalRope(const Config& settings, double theta, int head_dim, double share) {
  const auto factor = static_cast<float>(settings.FindNumber("factor", 1, kMaxFactor).value_or(1));
  RopeSpec rope{Periods(theta, head_dim)};
  const auto turning = static_cast<int>(share * head_dim / 2);
  for (int i = 0; i < Count(rope.frequencies); ++i) {
    rope.frequencies[i] = i < turning ? 1 / rope.frequencies[i] / factor : 0;
  }
  return rope;
}

// `stated` is the config's longest sequence, and `trained` that from before any scaling.
Rope MakeRope(const Config& settings, const std::string& type, double theta, int width, int stated,
              int trained) {
  const auto read_factor = [&] { return settings.Number("factor", 1, kMaxFactor); };
  const std::vector<float> periods = Periods(theta, width);
  if (type == "longrope") return MakeLongRope(settings, periods, stated, trained);
  RopeSpec spec{periods};
  for (float& frequency : spec.frequencies) frequency = 1 / frequency;

  // Linear scaling and YaRN lengthen the context, and a llama3 config states the result.
  double positions = stated;
  double sharpness = 1;
  if (type == "linear") {
    const double factor = read_factor();
    for (float& frequency : spec.frequencies) frequency /= static_cast<float>(factor);
    positions *= factor;
  } else if (type == "llama3") {
    ScaleAsLlama3(settings, static_cast<float>(read_factor()), trained, spec);
  } else if (type == "yarn") {
    const double factor = read_factor();
    ScaleAsYarn(settings, theta, factor, trained, periods, spec);
    positions = std::max(positions, trained * factor);
    sharpness =
        YarnMagnitude(factor, settings.FindNumber("mscale_all_dim", 0, kMaxFactor).value_or(0));
  }
  return {spec, static_cast<int>(std::min<double>(positions, kMaxPositions)),
          sharpness * sharpness};
}

// Returns the object of one type of layer, which is empty if the config has none.
Config FindLayerParameters(const Config& config, const LayerRopeKeys& keys) {
  if (!keys.object_key.empty()) return config.FindSection(keys.object_key).value();
  if (const std::optional<Config> all = config.FindSection("rope_parameters")) {
    const std::optional<Config> own = all->FindSection(keys.layer_type);
    // Settings that no layer would read cannot be what was meant. But published configs have a
    // stray type and base beside objects that state their own.
    for (const std::string_view key : {"rope_type", "type", "factor", "rope_theta"}) {
      const bool stray = (key == "rope_type" || key == kTheta) && own && own->Has(key);
      if (stray || !all->Has(key)) continue;
      all->Refuse(key, R"(this family has RoPE settings for each type of layer. Put it in )"
                       R"("full_attention" or "sliding_attention" within "rope_parameters")");
    }
    if (own) return *own;
  }
  return {Json::object(), "The family's default RoPE"};
}

// transformers writes "rope_scaling" over a layer type's object key by key. This refuses the cases
// in which a setting other than the base would be left from that object.
Config ReplaceByScaling(const Config& config, const Config& own) {
  Config scaling = config.FindSection("rope_scaling").value();
  if (!scaling.Has("rope_type")) scaling.Refuse("rope_type", "it is required in this family");
  if (const std::string type = ReadType(own); type != "default" && type != "linear") {
    config.Refuse("rope_scaling",
                  R"("rope_parameters" scales the same layers. Keep one of the two)");
  }
  return scaling;
}

}  // namespace

Config RopeParameters(const Config& config, const RopeDefaults& defaults) {
  if (!config.IsEmpty("rope_scaling")) return config.FindSection("rope_scaling").value();
  if (const auto parameters = config.FindSection("rope_parameters")) return *parameters;
  return {ParseJson(defaults.parameters), "The family's default RoPE"};
}

Rope ReadRope(const Config& config, int head_dim, const RopeDefaults& defaults) {
  const Config settings = RopeParameters(config, defaults);
  const std::string type = ReadType(settings, defaults);
  const double theta = ReadTheta(config, settings, defaults);
  const int stated = config.Int("max_position_embeddings", 1, INT_MAX);
  // Unlike the base, this setting is taken from outside the parameters first, as in transformers.
  const int trained = (config.Has(kTrainedLength) ? config : settings)
                          .FindInt(kTrainedLength, 1, INT_MAX)
                          .value_or(stated);
  if (type == kProportional) {
    const double share =
        ReadBaseSetting(config, settings, kShare, 0, 1, defaults.share.value_or(1));
    return {MakeProportionalRope(settings, theta, head_dim, share),
            std::min(stated, kMaxPositions)};
  }
  const int width = ReadRotatedWidth(config, settings, head_dim, defaults);
  return MakeRope(settings, type, theta, width, stated, trained);
}

RopeSpec ReadLayerRope(const Config& config, int head_dim, const LayerRopeKeys& keys) {
  const Config own = FindLayerParameters(config, keys);
  const Config settings =
      keys.scaled && !config.IsEmpty("rope_scaling") ? ReplaceByScaling(config, own) : own;
  const std::string type = ReadType(settings);
  std::optional<double> theta = settings.FindNumber(kTheta, kMinTheta, kMaxTheta);
  if (!theta) theta = own.FindNumber(kTheta, kMinTheta, kMaxTheta);
  if (!theta) theta = config.FindNumber(keys.theta_key, kMinTheta, kMaxTheta);
  const int stated = config.Int("max_position_embeddings", 1, INT_MAX);
  const int trained = settings.FindInt(kTrainedLength, 1, INT_MAX).value_or(stated);
  const Config& with_share = settings.Has(kShare) ? settings : own;
  if (type == kProportional) {
    const double share = ReadBaseSetting(config, with_share, kShare, 0, 1, keys.share.value_or(1));
    return MakeProportionalRope(settings, theta.value_or(keys.theta), head_dim, share);
  }
  const int width = ReadRotatedWidth(config, with_share, head_dim, {.share = keys.share});
  return MakeRope(settings, type, theta.value_or(keys.theta), width, stated, trained).spec;
}

}  // namespace lockstep

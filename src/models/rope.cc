#include "models/rope.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "base/ids.h"
#include "ops/math.h"

namespace lockstep {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kMinFactor = 1e-6;
constexpr double kMaxFactor = 1e6;
constexpr std::string_view kTrainedLength = "original_max_position_embeddings";

int ReadRotatedWidth(const Config& settings, int head_dim, std::optional<double> default_share) {
  constexpr std::string_view kKey = "partial_rotary_factor";
  const double share = settings.FindNumber(kKey, 0, 1).value_or(default_share.value_or(1));
  if (!default_share && share != 1) settings.Refuse(kKey, "this family supports only 1");
  const auto width = static_cast<int>(head_dim * share);
  if (width == 0 || width % 2 != 0) {
    settings.Refuse(kKey, fmt::format("the rotated width, here {} of {}, must be even and above 0",
                                      width, head_dim));
  }
  return width;
}

// The positions in which each pair turns by one radian.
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

// The same idea with a blend that is linear in the pair's index, and with sharper attention.
void ScaleAsYarn(const Config& config, double theta, double factor, int trained,
                 const std::vector<float>& periods, RopeSpec& rope) {
  for (const char* key : {"mscale", "mscale_all_dim"}) {
    if (config.Has(key)) config.Refuse(key, "that variant of YaRN is not supported");
  }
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
  rope.magnitude = static_cast<float>(config.FindNumber("attention_factor", kMinFactor, kMaxFactor)
                                          .value_or(0.1 * math::Log(factor) + 1));
}

}  // namespace

Rope ReadRope(const Config& config, int head_dim, std::optional<double> default_share) {
  const Config settings = config.Within("rope_parameters").Within("rope_scaling");
  if (settings.Has("full_attention")) {
    settings.Refuse("full_attention", "RoPE settings for each kind of layer are not supported");
  }
  const std::string_view type_key = settings.Spelling({"rope_type", "type"});
  // A factor without a type would have no effect, which cannot be what was meant.
  const std::string type = settings.Has("factor") ? settings.Text(type_key)
                                                  : settings.FindText(type_key).value_or("default");
  // Only old configs leave the base out. In others, an override has replaced it by mistake.
  const double theta = config.Has("rope_parameters")
                           ? settings.Number("rope_theta", 2, 1e18)
                           : settings.FindNumber("rope_theta", 2, 1e18).value_or(10000);
  const int stated = config.Int("max_position_embeddings", 1, INT_MAX);
  const int trained = settings.FindInt(kTrainedLength, 1, INT_MAX).value_or(stated);
  const auto read_factor = [&] { return settings.Number("factor", 1, kMaxFactor); };

  const std::vector<float> periods =
      Periods(theta, ReadRotatedWidth(settings, head_dim, default_share));
  RopeSpec spec{periods};
  for (float& frequency : spec.frequencies) frequency = 1 / frequency;

  // As in vLLM, linear scaling and YaRN lengthen the context, and a llama3 config states the
  // result.
  double positions = stated;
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
  } else if (type != "default") {
    settings.Refuse(type_key, "only default, linear, llama3 and yarn are supported");
  }
  return {spec, static_cast<int>(std::min<double>(positions, kMaxPositions))};
}

}  // namespace lockstep

#include "draft/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

constexpr double kKeysInUnit = 1024;

// How far the fixed time and the other prices may drift in one step.
constexpr double kFixedDrift = 0.02;
constexpr double kDrift = 0.01;
constexpr double kNoise = 0.1;   // Of one measurement, relative.
constexpr double kFloor = 0.02;  // No price falls below this share of its typical value.

double Square(double value) { return value * value; }

}  // namespace

double ExpertUse::TouchedBy(double rows) const {
  return active >= 1 || rows <= 1 ? 1 : (1 - std::pow(1 - active, rows)) / active;
}

StepCost::StepCost(Seconds first_guess, int hidden_rows, const ExpertUse& experts)
    : hidden_rows_(hidden_rows), experts_(experts) {
  // A device that hides more rows does all arithmetic that much faster, attention's too. Reading
  // the cache and more experts takes bandwidth, as the weights do.
  const double arithmetic = static_cast<double>(kCpuHiddenRows) / hidden_rows;
  typical_[kFixed] = 1;
  typical_[kSampledRows] = 0.05 * arithmetic;
  typical_[kOtherRows] = 0.02 * arithmetic;
  typical_[kExposedRows] = 0.08 * arithmetic;
  typical_[kKeys] = 0.02 * arithmetic;
  typical_[kContext] = 0.015;
  typical_[kExperts] = experts.weight;
  Reset(first_guess.count());
}

StepCost StepCost::Fixed(Seconds base, Seconds row) {
  StepCost cost;
  cost.fixed_ = true;
  cost.prices_ = {};
  cost.prices_[kFixed] = base.count();
  cost.prices_[kSampledRows] = cost.prices_[kOtherRows] = row.count();
  return cost;
}

double StepCost::Dot(const Terms& a, const Terms& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

StepCost::Terms StepCost::AmountsOf(const StepWork& work) const {
  const double rows = work.sampled_rows + work.other_rows;
  Terms amounts{};
  amounts[kFixed] = 1;
  amounts[kSampledRows] = work.sampled_rows;
  amounts[kOtherRows] = work.other_rows;
  amounts[kExposedRows] = std::max(rows - hidden_rows_, 0.0);
  amounts[kKeys] = work.keys / kKeysInUnit;
  amounts[kContext] = work.context / kKeysInUnit;
  amounts[kExperts] = experts_.TouchedBy(rows) - 1;
  return amounts;
}

void StepCost::Reset(double scale) {
  covariance_ = {};
  for (int i = 0; i < kTerms; ++i) {
    prices_[i] = scale * typical_[i];
    covariance_[i][i] = Square(prices_[i] / 2);
  }
}

Seconds StepCost::Predict(const StepWork& work) const {
  return Seconds(Dot(prices_, AmountsOf(work)));
}

Seconds StepCost::Marginal(const StepWork& work, int rows) const {
  StepWork both = work;
  both.other_rows += rows;
  return Predict(both) - Predict({.other_rows = static_cast<double>(rows)});
}

Seconds StepCost::PriceOfRow(int rows) const {
  const double experts = experts_.TouchedBy(rows + 1) - experts_.TouchedBy(rows);
  return Seconds(prices_[kSampledRows] + (rows < hidden_rows_ ? 0 : prices_[kExposedRows]) +
                 prices_[kExperts] * experts);
}

Seconds StepCost::PriceOfKey() const { return Seconds(prices_[kKeys] / kKeysInUnit); }

void StepCost::Observe(const StepWork& work, Seconds took) {
  if (fixed_ || took <= Seconds::zero()) return;
  const Terms amounts = AmountsOf(work);
  if (!observed_) {
    observed_ = true;
    Reset(took.count() / Dot(typical_, amounts));
    return;
  }

  // A step that the kernel interrupted says little about the next one.
  const double predicted = Dot(prices_, amounts);
  const double surprise = std::clamp(took.count(), predicted / 2, predicted * 1.5) - predicted;
  const double scale = predicted / Dot(typical_, amounts);

  Terms spread{};
  for (int i = 0; i < kTerms; ++i) {
    const double drift = i == kFixed ? kFixedDrift : kDrift;
    covariance_[i][i] += Square(drift * std::max(prices_[i], scale * typical_[i]));
  }
  for (int i = 0; i < kTerms; ++i) spread[i] = Dot(covariance_[i], amounts);
  const double variance = Dot(spread, amounts) + Square(kNoise * predicted);
  if (!(variance > 0)) {  // Rounding has ruined the covariance.
    Reset(scale);
    return;
  }
  for (int i = 0; i < kTerms; ++i) {
    prices_[i] =
        std::max(prices_[i] + spread[i] / variance * surprise, kFloor * scale * typical_[i]);
    for (int j = 0; j < kTerms; ++j) covariance_[i][j] -= spread[i] * spread[j] / variance;
  }
}

}  // namespace lockstep

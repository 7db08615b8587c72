#include "draft/step_cost.h"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

using Terms = std::array<double, 5>;
constexpr int kTerms = 5;

// Prices on a typical CPU, relative to the fixed time, and how far each may drift in one step.
constexpr Terms kTypical{1, 0.05, 0.02, 0.03, 0.08};
constexpr Terms kDrift{0.02, 0.01, 0.01, 0.01, 0.01};
constexpr double kNoise = 0.1;   // Of one measurement, relative.
constexpr double kFloor = 0.02;  // No price falls below this share of its typical value.

double Dot(const Terms& a, const Terms& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double Square(double value) { return value * value; }

}  // namespace

StepCost::StepCost(Seconds first_guess, int hidden_rows) : hidden_rows_(hidden_rows) {
  Reset(first_guess.count());
}

StepCost StepCost::Fixed(Seconds base, Seconds row) {
  StepCost cost;
  cost.fixed_ = true;
  cost.prices_ = {base.count(), row.count(), row.count(), 0, 0};
  return cost;
}

StepCost::Terms StepCost::AmountsOf(const StepWork& work) const {
  const double exposed = work.sampled_rows + work.other_rows - hidden_rows_;
  return {1, work.sampled_rows, work.other_rows, work.keys / 1024, std::max(exposed, 0.0)};
}

void StepCost::Reset(double scale) {
  covariance_ = {};
  for (int i = 0; i < kTerms; ++i) {
    prices_[i] = scale * kTypical[i];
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

void StepCost::Observe(const StepWork& work, Seconds took) {
  if (fixed_ || took <= Seconds::zero()) return;
  const Terms amounts = AmountsOf(work);
  if (!observed_) {
    observed_ = true;
    Reset(took.count() / Dot(kTypical, amounts));
    return;
  }

  // A step that the kernel interrupted says little about the next one.
  const double predicted = Dot(prices_, amounts);
  const double surprise = std::clamp(took.count(), predicted / 2, predicted * 1.5) - predicted;
  const double scale = predicted / Dot(kTypical, amounts);

  Terms spread{};
  for (int i = 0; i < kTerms; ++i) {
    covariance_[i][i] += Square(kDrift[i] * std::max(prices_[i], scale * kTypical[i]));
  }
  for (int i = 0; i < kTerms; ++i) spread[i] = Dot(covariance_[i], amounts);
  const double variance = Dot(spread, amounts) + Square(kNoise * predicted);
  if (!(variance > 0)) {  // Rounding has ruined the covariance.
    Reset(scale);
    return;
  }
  for (int i = 0; i < kTerms; ++i) {
    prices_[i] =
        std::max(prices_[i] + spread[i] / variance * surprise, kFloor * scale * kTypical[i]);
    for (int j = 0; j < kTerms; ++j) covariance_[i][j] -= spread[i] * spread[j] / variance;
  }
}

}  // namespace lockstep

#pragma once

#include <array>

#include "base/clock.h"

namespace lockstep {

// The work in a step, as far as its duration depends on it.
struct StepWork {
  double sampled_rows = 0;  // These go through the output head too.
  double other_rows = 0;
  double keys = 0;     // Summed over rows: how many positions each attends to.
  double context = 0;  // Summed over requests: how many positions are read from the cache.

  // Adds a request's `rows` rows from `position` on, of which `sampled` are sampled.
  void Add(int position, int rows, int sampled) {
    context += position;
    Extend(position, rows, sampled);
  }

  // Does the same for a request whose earlier rows read its cache anyway.
  void Extend(int position, int rows, int sampled) {
    sampled_rows += sampled;
    other_rows += rows - sampled;
    keys += rows * (position + (rows + 1) / 2.0);
  }
};

// How a model uses its routed experts. The default is a model without any.
struct ExpertUse {
  double active = 1;  // The share of a layer's experts that one token uses.
  double weight = 0;  // Their share of the bytes that one token reads.

  // How many times as many experts as one row's `rows` rows touch, if each chooses at random.
  double TouchedBy(double rows) const;
};

// Learns how long a step takes on this machine, now: a fixed time to stream the weights, plus a
// price for each kind of work. It sets draft lengths and chunk sizes, which cannot change a reply.
//
// The prices are the state of a Kalman filter. Unlike a running regression, that keeps what it
// knows about the price of a row through a long run of steps that all have the same size.
class StepCost {
 public:
  static constexpr int kCpuHiddenRows = 4;
  static constexpr Seconds kFirstStep{0.02};

  // `first_guess` is the fixed time until a step has been observed.
  explicit StepCost(Seconds first_guess = kFirstStep, int hidden_rows = kCpuHiddenRows,
                    const ExpertUse& experts = {});

  // A cost that learns nothing: `base` for a step, and `row` for each of its rows.
  static StepCost Fixed(Seconds base, Seconds row);

  // On this device, the arithmetic of about so many rows hides behind the streaming, so they have
  // their own price.
  int hidden_rows() const { return hidden_rows_; }

  void Observe(const StepWork& work, Seconds took);

  Seconds Predict(const StepWork& work) const;

  // What `work` adds to a step that already has `rows`, or by default all its hidden rows.
  Seconds Marginal(const StepWork& work, int rows) const;
  Seconds Marginal(const StepWork& work) const { return Marginal(work, hidden_rows_); }

  // A draft's row costs the first in a step that already has `rows`, and the second for each
  // position before it.
  Seconds PriceOfRow(int rows) const;
  Seconds PriceOfKey() const;

 private:
  enum Term { kFixed, kSampledRows, kOtherRows, kExposedRows, kKeys, kContext, kExperts, kTerms };
  using Terms = std::array<double, kTerms>;

  static double Dot(const Terms& a, const Terms& b);
  Terms AmountsOf(const StepWork& work) const;
  void Reset(double scale);

  int hidden_rows_;
  ExpertUse experts_;
  Terms typical_{};  // The prices on a typical device of this kind, relative to the fixed time.
  bool fixed_ = false;
  bool observed_ = false;
  Terms prices_{};
  std::array<Terms, kTerms> covariance_{};
};

}  // namespace lockstep

#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/clock.h"

namespace lockstep::bench {

template <typename Work>
double SecondsFor(const Work& work) {
  const Seconds began = SteadyNow();
  work();
  return (SteadyNow() - began).count();
}

// Times both, taking them in the other order on odd turns.
template <typename First, typename Second>
std::pair<double, double> TimePair(int turn, const First& first, const Second& second) {
  if (turn % 2 == 0) return {SecondsFor(first), SecondsFor(second)};
  const double later = SecondsFor(second);
  return {SecondsFor(first), later};
}

// Repeated measurements of one quantity.
class Series {
 public:
  void Add(double value) { values_.insert(std::ranges::upper_bound(values_, value), value); }

  double Quantile(double share) const {
    const double place = share * static_cast<double>(values_.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    const double above = values_[std::min(below + 1, values_.size() - 1)];
    return values_[below] + (above - values_[below]) * (place - static_cast<double>(below));
  }

  // "median (first quartile to third)".
  std::string Summary(int decimals) const {
    return fmt::format("{1:.{0}f} ({2:.{0}f} to {3:.{0}f})", decimals, Quantile(0.5),
                       Quantile(0.25), Quantile(0.75));
  }

 private:
  std::vector<double> values_;
};

}  // namespace lockstep::bench

#pragma once

#include <cmath>

#include "ops/host_device.h"
#include "ops/math.h"

// How a router orders experts and their groups, on every device.
namespace lockstep::recipe {

// A NaN ranks last, so that keys have a total order.
LOCKSTEP_HOST_DEVICE inline float RankingKey(float score) {
  return std::isnan(score) ? -math::kInfinity : score;
}

// The number of keys that beat keys[index]. A tie goes to the lower index.
LOCKSTEP_HOST_DEVICE inline int RankAmong(const float* keys, int count, int index) {
  const float key = keys[index];
  int rank = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
  for (int other = 0; other < count; ++other) {
    rank += keys[other] > key || (keys[other] == key && other < index) ? 1 : 0;
  }
  return rank;
}

// The key of a group: the sum of its two largest keys.
LOCKSTEP_HOST_DEVICE inline float GroupKey(const float* keys, int count) {
  float first = -math::kInfinity;
  float second = -math::kInfinity;
  for (int i = 0; i < count; ++i) {
    if (keys[i] > first) {
      second = first;
      first = keys[i];
    } else if (keys[i] > second) {
      second = keys[i];
    }
  }
  return RankingKey(first + second);
}

}  // namespace lockstep::recipe

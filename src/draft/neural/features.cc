#include "draft/neural/features.h"

namespace lockstep {

Matrix ComputeFeatures(Ops& ops, const FeatureWeights& w, Matrix taps, Matrix room) {
  if (w.joint_norm) Normalize(ops, *w.joint_norm, taps, taps);
  const int hidden = taps.cols / Count(w.boundaries);
  for (int i = 0; i < Count(w.tap_norms); ++i) {
    const Matrix tap = taps.Cols(i * hidden, hidden);
    Normalize(ops, w.tap_norms[i], tap, tap);
  }
  if (!w.fc) return taps;
  Project(ops, *w.fc, taps, room);
  if (w.output_norm) Normalize(ops, *w.output_norm, room, room);
  return room;
}

}  // namespace lockstep

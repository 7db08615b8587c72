#include "models/forward_context.h"

namespace lockstep {

// Each run of wanted rows within a sequence becomes a span.
ModelInput WantedRowsOf(const ModelInput& input) {
  std::vector<int> sequence_of_row;
  for (int i = 0; i < Count(input.sequences.front()); ++i) {
    sequence_of_row.insert(sequence_of_row.end(), input.sequences.front()[i].rows, i);
  }
  ModelInput kept;
  kept.sequences.resize(input.sequences.size());
  for (int i = 0; i < Count(input.wanted); ++i) {
    const int row = input.wanted[i];
    const int sequence = sequence_of_row[row];
    const bool continues =
        i > 0 && input.wanted[i - 1] == row - 1 && sequence_of_row[row - 1] == sequence;
    kept.tokens.push_back(input.tokens[row]);
    kept.positions.push_back(input.positions[row]);
    kept.wanted.push_back(i);
    for (int group = 0; group < Count(input.sequences); ++group) {
      std::vector<SequenceSpan>& spans = kept.sequences[group];
      if (!continues) {
        spans.push_back(
            {.start = input.positions[row], .blocks = input.sequences[group][sequence].blocks});
      }
      ++spans.back().rows;
    }
  }
  return kept;
}

ForwardContext::ForwardContext(Ops& device, const ModelInput& batch, const ModelMemory& kept,
                               Matrix rope_angles)
    : ops(device), input(batch), memory(kept), angles(rope_angles) {
  for (int group = 0; group < Count(input.sequences); ++group) {
    plans.push_back(memory.caches[group]->Plan(input.sequences[group]));
  }
}

}  // namespace lockstep

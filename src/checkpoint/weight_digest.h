#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "checkpoint/digest.h"
#include "checkpoint/host_table.h"
#include "ops/weight.h"

namespace lockstep {

class ThreadPool;

// Hashes every byte of a model's weights, in the order in which the model asks for them. Names,
// files and offsets are no part of it. One thread at a time.
//
// Each row of a matrix is hashed by itself, with its scales, its zero points and its place in the
// model, and the rows' hashes are added up. So threads and ranks can divide the rows in any way.
class WeightDigest {
 public:
  // Reads part number `part` of each matrix's rows, out of `parts`. `threads` must outlive it.
  WeightDigest(ThreadPool& threads, int part, int parts)
      : threads_(threads), part_(part), parts_(parts) {}

  // Adds the matrix whose row i is row rows[i] of `stored`, or all of that if `rows` is empty.
  void AddMatrix(const HostMatrix& stored, std::span<const int> rows, Quantization quantization);

  void AddTable(const HostTable& table);

  // Adds a small tensor, which every part reads whole.
  void AddWhole(std::span<const std::byte> bytes) { common_.Add(bytes); }

  // The hash of the small tensors and of the matrices' formats. It is the same in every part.
  std::uint64_t common() const { return common_.value(); }

  // The hash of this part's rows. The sum over all parts, modulo 2^64, does not depend on `parts`.
  std::uint64_t row_sum() const { return row_sum_; }

 private:
  void AddFormat(const HostMatrix& stored, int outputs, Quantization quantization);

  ThreadPool& threads_;
  int part_;
  int parts_;
  Digest common_;
  std::uint64_t earlier_rows_ = 0;  // Of all matrices so far, in all parts.
  std::uint64_t row_sum_ = 0;
};

}  // namespace lockstep

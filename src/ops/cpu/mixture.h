#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/linear/linear.h"
#include "ops/cpu/pages.h"
#include "ops/experts.h"

namespace lockstep::cpu {

// Ops::AddExperts. Every visit of a row to an expert joins one queue, ordered by expert, which is
// served in waves that fit a fixed amount of scratch memory. Where the waves end changes no bit,
// because a row meets its experts in order of index. One thread at a time. `pool` and `linear` must
// outlive this object.
class Mixture {
 public:
  Mixture(ThreadPool& pool, LinearOps& linear, const RowKernels& kernels);

  void Run(Matrix x, const Routing& routing, const Experts& experts, Matrix out);

 private:
  // The shared expert has the index after the routed ones.
  struct Visit {
    int expert;
    float weight;
    int position;  // Its index in the queue.
  };

  // The part of a wave that goes to one expert.
  struct Group {
    const Expert* expert;
    Matrix x;
    bool gathered;  // Whether `x` is a copy of its rows, kept in `result`.
    Matrix gate;
    Matrix up;
    Matrix result;
  };

  // One visit in the wave.
  struct Member {
    int group;
    int row;  // In the group's matrices.
  };

  void Enqueue(const Routing& routing, int routed);
  // Takes as many visits of the queue as fit, from position `begin` on.
  void PlanWave(Matrix x, const Experts& experts, int outputs, int begin);
  void RunWave(Matrix x, const Experts& experts, int begin);

  ThreadPool& pool_;
  LinearOps& linear_;
  const RowKernels& kernels_;
  Pages scratch_;

  std::vector<Visit> visits_;  // By row, then by expert.
  std::vector<int> queue_;     // Rows: by expert, then in order.
  std::vector<int> ends_;      // For each expert, where its part of the queue ends.
  std::vector<Group> groups_;
  std::vector<Matrix> activations_;  // For each group, what its `gate` is all or part of.
  std::vector<Member> members_;
  std::vector<Product> products_;
};

}  // namespace lockstep::cpu
